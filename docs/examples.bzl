"""Tests that compile and run the C++ examples in the manual."""

load("//bazel:rules.bzl", "revenant_test")

def page_test(name, page, deps):
    """Compiles and runs the C++ blocks of a Markdown page.

    Args:
      name: The test's name.
      page: The page.
      deps: The libraries that its examples use.
    """
    native.genrule(
        name = name + "_source",
        srcs = [page, "//docs:examples.awk"],
        outs = [name + ".cc"],
        cmd = "awk -f $(location //docs:examples.awk) $(location {}) >$@".format(page),
    )
    revenant_test(name = name, deps = deps)
