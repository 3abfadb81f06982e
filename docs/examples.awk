# Turns the C++ blocks of a page into one test. A block fenced as "cpp statements" goes in the test's
# body, after the ones before it; any other goes at file scope.
/^```cpp/ { inside = 1; is_body = ($2 == "statements"); add("#line " (FNR + 1) " \"" FILENAME "\""); next }
/^```/ { inside = 0 }
inside { add($0) }
function add(line) { if (is_body) body = body line "\n"; else top = top line "\n" }
END {
  print "#include <gtest/gtest.h>\n#include <filesystem>\n" top
  print "TEST(Docs, ExamplesRun) {\nstd::filesystem::current_path(testing::TempDir());\n" body "}"
}
