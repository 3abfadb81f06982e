# Turns the C++ blocks of a page into one test. By its fence, a block goes:
#   cpp             at file scope;
#   cpp statements  in the test's body, after the ones before it;
#   cpp fragment    in a function that is never called, as it needs a file or a GPU. It may use `program`.
/^```cpp/ {
  inside = 1
  kind = $2
  if (kind == "fragment") add("[[maybe_unused]] static void fragment" FNR "([[maybe_unused]] const revenant::Program& program) {\nusing namespace revenant;")
  add("#line " (FNR + 1) " \"" FILENAME "\"")
  next
}
/^```/ { if (inside && kind == "fragment") add("}"); inside = 0 }
inside && /^#include/ { includes = includes $0 "\n"; add(""); next }
inside { add($0) }
function add(line) { if (kind == "statements") body = body line "\n"; else top = top line "\n" }
END {
  print "#include <gtest/gtest.h>\n#include <filesystem>\n#include \"revenant/graph/program.h\"\n" includes top
  if (body == "") body = "GTEST_SKIP() << \"this page's examples are compiled, but need a file or a GPU to run\";\n"
  print "TEST(Docs, ExamplesRun) {\nstd::filesystem::current_path(testing::TempDir());\n" body "}"
}
