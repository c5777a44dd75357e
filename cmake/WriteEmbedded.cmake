# The build-time half of cr_embed: writes OUTPUT, which defines SYMBOL, from the NAME=PATH list in MANIFEST.

file(READ ${MANIFEST} entries)
set(texts "")
set(table "")
set(count 0)
foreach(entry IN LISTS entries)
  string(REGEX MATCH "^([^=]*)=(.*)" unused "${entry}")
  set(name "${CMAKE_MATCH_1}")
  file(READ "${CMAKE_MATCH_2}" hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND texts "static const char text${count}[] = \"${escaped}\";\n")
  string(APPEND table "    {\"${name}\", text${count}, sizeof text${count} - 1},\n")
  math(EXPR count "${count} + 1")
endforeach()
string(SHA256 digest "${texts}${table}")

file(WRITE ${OUTPUT}
     "#include \"coreengine/base/embedded_files.h\"\n\n${texts}\n"
     "static const cr_embedded_file files[] = {\n${table}};\n\n"
     "const cr_embedded_set ${SYMBOL} = {files, ${count}, \"${digest}\"};\n")
