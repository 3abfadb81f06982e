#!/usr/bin/env bash
# Reads the compiler's report: every kernel is built for every chip, and none spills registers.
set -euo pipefail

awk '
  /Compiling entry function/ { kernel = $(NF - 2); chip = $NF; gsub("\047", "", chip); built[chip]++ }
  /spill stores/ {
    reports++
    if ($5 != 0 || $9 != 0) { print kernel " for " chip " spills:" $0; failed = 1 }
  }
  END {
    split("sm_80 sm_90 sm_100 sm_120", chips)
    for (i in chips) {
      if (built[chips[i]] == 0 || built[chips[i]] != built["sm_80"]) { print "kernels are missing for " chips[i]; failed = 1 }
    }
    if (reports < 4 * built["sm_80"]) { print "the report does not tell of every kernel"; failed = 1 }
    exit failed
  }' "$1"
