/* Finds out whether reached code depends on a macro that only the flags of a build can define. The
 * preprocessor notes the stretches of text that do, and these are compared with the code that runs. */
#include "nmodl_out/verbatim/verbatim.h"

typedef struct {
    int from, to; /* offsets in the text */
    const vb_word *macro;
} stretch;

/* Whether the compiler, NEURON or the file decides that a name is a macro, or that it is none. */
static bool is_decided(const vb_unit *unit, const vb_word *word)
{
    static const char *const prefixes[] = {"_",       "NRN",      "nrn",   "CORENEURON",
                                           "CORENRN", "CORERUN_", "HAVE_", "M_"};
    for (size_t k = 0; k < sizeof prefixes / sizeof *prefixes; k++)
        if (strncmp(word->text, prefixes[k], strlen(prefixes[k])) == 0)
            return true;
    const vb_token token = {.kind = VB_NAME, .word = (vb_word *)word};
    return word->macro || word->undefined || word->known ||
           vb_is_any(&token, "defined WIN32 MINGW CYGWIN MAC CVODE USE_PYTHON") ||
           vb_find(unit, NMODL_ALL_BUILD_FLAGS_MACRO);
}

const vb_word *vb_build_macro_in(const vb_unit *unit, const vb_tokens *tokens, int from, int to)
{
    for (int k = from; k < to; k++) {
        const vb_word *word = tokens->items[k].word;
        if (word->build_macro)
            return word->build_macro;
        if (tokens->items[k].kind == VB_NAME && !is_decided(unit, word))
            return word;
    }
    return NULL;
}

void vb_note_build_macro(vb_unit *unit, nm_position from, nm_position to, const vb_word *macro)
{
    stretch *noted = NM_NEW(unit->context, stretch, 1);
    *noted = (stretch){from.offset, to.offset, macro};
    nm_push(unit->context, &unit->build_stretches, noted);
}

/* Whether the tokens are only calls that print, with arguments that change nothing. */
static bool only_prints(const vb_tokens *tokens, int from, int to)
{
    for (int k = from; k < to; k++) {
        if (vb_is(tokens, k, ";"))
            continue;
        if (!vb_is_any(&tokens->items[k], "printf Printf fprintf Fprintf puts fflush") ||
            !vb_is(tokens, k + 1, "("))
            return false;
        int close = vb_closing(tokens, k + 1);
        for (k += 2; k < close; k++)
            if (vb_is_any(&tokens->items[k], "= += -= *= /= ++ --") ||
                (tokens->items[k].kind == VB_NAME && vb_is(tokens, k + 1, "(")))
                return false;
    }
    return true;
}

void vb_note_code(vb_unit *unit, const vb_word *macro, const vb_tokens *tokens, int from, int to)
{
    if (macro && !only_prints(tokens, from, to))
        vb_note_build_macro(unit, tokens->items[from].at, tokens->items[to - 1].at, macro);
    for (int k = from; !macro && k < to; k++)
        if (tokens->items[k].word->build_macro)
            vb_note_build_macro(unit, tokens->items[k].at, tokens->items[k].at,
                                tokens->items[k].word->build_macro);
}

/* The first function that the code calls within a stretch, and that nothing we know of declares. */
static const char *unknown_call(const vb_code *code, const stretch *within)
{
    for (int k = 0; k < code->tokens.count; k++) {
        const vb_token *token = &code->tokens.items[k];
        if (token->kind == VB_NAME && token->fault && token->role == VB_AS_WRITTEN &&
            vb_is(&code->tokens, k + 1, "(") && token->at.offset >= within->from &&
            token->at.offset <= within->to)
            return token->word->text;
    }
    return NULL;
}

static void describe_range(vb_unit *unit, const vb_code *code, int from, int to)
{
    nmodl_info *info = &unit->module->info;
    nm_spend(unit->context, unit->build_stretches.count, (nm_position){0});
    for (int k = 0; k < unit->build_stretches.count && !info->build_macro_call; k++) {
        const stretch *noted = unit->build_stretches.items[k];
        if (noted->to < from || noted->from > to)
            continue;
        nm_spend(unit->context, code->tokens.count, (nm_position){0});
        info->build_macro_call = unknown_call(code, noted);
        if (!info->build_macro || info->build_macro_call)
            info->build_macro = noted->macro->text;
    }
}

void vb_describe_build_macros(vb_unit *unit, const vb_code *code, const nm_verbatim *block)
{
    if (block)
        describe_range(unit, code, block->at.offset, block->at.offset + (int)strlen(block->text));
    for (int k = 1; k < code->closure.count; k++) {
        const vb_code *definition = code->closure.items[k];
        const vb_tokens *tokens = &definition->tokens;
        describe_range(unit, definition, vb_at(tokens, 0)->at.offset,
                       vb_at(tokens, tokens->count - 1)->at.offset);
    }
}
