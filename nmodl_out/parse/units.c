/* The value of a constant such as FARADAY = (faraday) (coulomb). Dimensions are not checked. Factors are
 * multiplied in the order of the units program that nocmodl uses, so that they have the same last bit. */
#include "nmodl_out/parse/parser.h"

#include <string.h>

enum { MAX_UNIT_DEPTH = 32 };

typedef struct {
    const char *name, *meaning;
} unit;

/* SI units have the factor 1, and so an empty meaning. 1.5-3 is 1.5e-3, and 1|2 is a half. */
static const unit known[] = {
    {"m", ""},
    {"meter", ""},
    {"metre", ""},
    {"kg", ""},
    {"sec", ""},
    {"s", ""},
    {"second", ""},
    {"coul", ""},
    {"coulomb", ""},
    {"C", ""},
    {"K", ""},
    {"kelvin", ""},
    {"degC", ""},
    {"newton", ""},
    {"N", ""},
    {"nt", ""},
    {"joule", ""},
    {"amp", ""},
    {"ampere", ""},
    {"watt", ""},
    {"volt", ""},
    {"V", ""},
    {"ohm", ""},
    {"mho", ""},
    {"siemens", ""},
    {"farad", ""},
    {"henry", ""},
    {"weber", ""},
    {"tesla", ""},
    {"hertz", ""},
    {"Hz", ""},
    {"hz", ""},
    {"pascal", ""},
    {"fuzz", ""},
    {"two", "2"},
    {"pi", "3.14159265358979323846"},
    {"c", "2.99792458+8"},
    {"g", "9.80665"},
    {"e", "1.602176634-19"},
    {"mole", "6.02214076+23"},
    {"k", "1.380649-23"},
    {"boltzmann", "k"},
    {"planck", "6.62607015-34"},
    {"hbar", "planck/two-pi"},
    {"faraday", "e-mole"},
    {"gasconstant", "k-mole"},
    {"R", "k-mole"},
    {"eV", "e"},
    {"ev", "e"},
    {"electronvolt", "e"},
    {"radian", ".5/pi"},
    {"degree", "1|180 pi-radian"},
    {"minute", "60"},
    {"min", "60"},
    {"hour", "3600"},
    {"hr", "3600"},
    {"day", "86400"},
    {"ms", "millisec"},
    {"us", "microsec"},
    {"ns", "nanosec"},
    {"gram", "millikg"},
    {"gm", "gram"},
    {"mg", "milligram"},
    {"km", "kilometer"},
    {"cm", "centimeter"},
    {"mm", "millimeter"},
    {"micron", "micrometer"},
    {"nm", "nanometer"},
    {"angstrom", "decinanometer"},
    {"inch", "2.54 cm"},
    {"in", "inch"},
    {"foot", "12 in"},
    {"feet", "foot"},
    {"ft", "foot"},
    {"cc", "cm3"},
    {"liter", "kilocc"},
    {"litre", "liter"},
    {"ml", "milliliter"},
    {"cal", "4.1868"},
    {"calorie", "cal"},
    {"kcal", "kilocal"},
    {"erg", "cm2-gm"},
    {"dyne", "cm-gm"},
    {"bar", "1+5"},
    {"atm", "1.01325+5"},
    {"atmosphere", "atm"},
    {"pf", "picofarad"},
    {"kilohm", "kiloohm"},
    {"megohm", "megaohm"},
    {"khz", "1+3"},
    {"%", "1|100"},
    {"percent", "%"},
};

static const unit legacy[] = {
    {"e", "1.6021917-19"}, {"mole", "6.022169+23"},    {"k", "1.38064852-23"},       {"planck", "6.626-34"},
    {"hbar", "1.055-34"},  {"faraday", "9.6485309+4"}, {"gasconstant", "8.3144598"}, {"R", "gasconstant"}};

static const struct {
    const char *name;
    double factor;
} prefixes[] = {{"atto", 1e-18}, {"femto", 1e-15}, {"pico", 1e-12}, {"nano", 1e-9},
                {"micro", 1e-6}, {"milli", 1e-3},  {"centi", 1e-2}, {"deci", 1e-1},
                {"deka", 1e1},   {"hecta", 1e2},   {"hecto", 1e2},  {"kilo", 1e3},
                {"mega", 1e6},   {"meg", 1e6},     {"giga", 1e9},   {"tera", 1e12}};

static double evaluate(nm_parser *parser, const char *text, nm_position at, int depth);

void nm_define_unit(nm_parser *parser, const char *name, const char *meaning)
{
    unit *defined = NM_NEW(parser->context, unit, 1);
    *defined = (unit){name, meaning};
    nm_push(parser->context, &parser->units, defined);
}

/* Looks up a unit. A built-in definition wins over the text's, and an earlier one over a later. */
static const char *meaning_of(nm_parser *parser, const char *name, size_t length, nm_position at)
{
    nm_spend(parser->context, 20 + parser->units.count, at);
    for (size_t k = 0; parser->module->has_legacy_units && k < sizeof legacy / sizeof *legacy; k++)
        if (nm_is_word(name, length, legacy[k].name))
            return legacy[k].meaning;
    for (size_t k = 0; k < sizeof known / sizeof *known; k++)
        if (nm_is_word(name, length, known[k].name))
            return known[k].meaning;
    for (int k = 0; k < parser->units.count; k++)
        if (nm_is_word(name, length, ((const unit *)parser->units.items[k])->name))
            return ((const unit *)parser->units.items[k])->meaning;
    return NULL;
}

static size_t strip_prefix(const char *name, size_t length, double *scale)
{
    for (size_t k = 0; k < sizeof prefixes / sizeof *prefixes; k++) {
        size_t prefix_length = strlen(prefixes[k].name);
        if (prefix_length <= length && memcmp(name, prefixes[k].name, prefix_length) == 0) {
            *scale *= prefixes[k].factor;
            return prefix_length;
        }
    }
    return 0;
}

/* name = prefix* unit 's'? */
static double factor_of(nm_parser *parser, const char *word, size_t word_length, nm_position at, int depth)
{
    const char *name = word;
    size_t length = word_length;
    double scale = 1.0;
    while (length) {
        const char *meaning = meaning_of(parser, name, length, at);
        if (meaning)
            return evaluate(parser, meaning, at, depth + 1) * scale;
        size_t stripped = strip_prefix(name, length, &scale);
        if (!stripped && (length < 2 || name[length - 1] != 's'))
            break;
        name += stripped;
        length -= stripped ? stripped : 1;
    }
    if (!length)
        return scale;
    nm_fail(parser->context, NMODL_UNSUPPORTED, at,
            "the unit '%.*s' is not known; define it in UNITS, or give the constant as a number",
            (int)(word_length < 40 ? word_length : 40), word);
}

/* number = digits ([+-] digits)? */
static double read_number(nm_parser *parser, const char **text)
{
    const char *start = *text + strspn(*text, " \t");
    int digits = (int)strspn(start, "0123456789.");
    const char *rest = start + digits;
    int exponent = *rest == '+' || *rest == '-' ? 1 + (int)strspn(rest + 1, "0123456789") : 0;
    const char *number = nm_format(parser->context, "%.*se%.*s", digits, start, exponent, rest);
    *text = rest + exponent;
    return nm_read_number(number, strlen(number));
}

/* unit = number ('|' number)? (name power? | '/')* */
static double evaluate(nm_parser *parser, const char *text, nm_position at, int depth)
{
    if (depth > MAX_UNIT_DEPTH)
        nm_fail(parser->context, NMODL_INVALID, at, "a unit is defined by itself");
    double factor = read_number(parser, &text);
    if (*text == '|') {
        text++;
        factor /= read_number(parser, &text);
    }
    if (factor == 0.0)
        factor = 1.0;
    for (bool divides = false; *text; text += *text != '\0') {
        size_t length = strcspn(text, "123456789-/ \t");
        if (length) {
            double part = factor_of(parser, text, length, at, depth);
            text += length;
            for (int power = *text >= '2' && *text <= '9' ? *text - '0' : 1; power > 0; power--)
                factor = divides ? factor / part : factor * part;
        }
        divides |= *text == '/';
    }
    return factor;
}

double nm_unit_factor(nm_parser *parser, const char *text, nm_position at)
{
    return evaluate(parser, text, at, 0);
}
