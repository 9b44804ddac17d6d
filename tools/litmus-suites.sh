#!/bin/sh
# Asks every question of a table of published answers, with one process for each model and question.
# Usage: litmus-suites.sh FOLDER [QUESTION], where FOLDER/expected.tsv has the columns file, model,
# question and answer. Prints one line of JSON for each row.
set -eu
[ -d "${1:-}" ] || { echo "usage: $0 FOLDER [QUESTION]" >&2; exit 2; }
cd "$1"
rows() { grep '^[^	]*\.litmus	' expected.tsv; }
rows | cut -f 2,3 | sort -u | grep "	${2:-.*}\$" | while read -r model question; do
    rows | grep "	$model	$question	" | cut -f 1 |
        xargs warpsift litmus --jobs 1 --format json --model "$model" --question "$question"
done
