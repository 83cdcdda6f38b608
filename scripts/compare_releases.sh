#!/usr/bin/env bash
# Times a net in two releases, in interleaved runs, and says whether and why one is slower.
# usage: scripts/compare_releases.sh OLD NEW MODEL [-rounds N] [-max_slowdown X] [-report FILE] [FLAG...]
# OLD and NEW are git revisions, which are built under build/releases, or programs of any Caffe.
# Other flags, such as -synthetic 16,3,72,72, go to both runs of `caffe time`.
# Without -rounds, it runs 8, and doubles them up to 128 while -max_slowdown cannot be decided.
set -euo pipefail
source "$(dirname "$0")/common.sh"

(($# >= 3)) || die "usage: $0 OLD NEW MODEL [-rounds N] [-max_slowdown X] [-report FILE] [FLAG...]"
releases=("$1" "$2")
model=$3
shift 3
[[ -f $model ]] || die "there is no model $model"

rounds=8
max_rounds=128
time_flags=(-iterations 8)
compare_flags=()
while (($# > 0)); do
  word=${1/#--/-}
  shift
  case ${word%%=*} in
    -rounds | -max_slowdown | -report)
      value=${word#*=}
      if [[ $word != *=* ]]; then
        (($# > 0)) || die "$word needs a value"
        value=$1
        shift
      fi
      case $word in
        -rounds*) rounds=$value max_rounds=$value ;;
        -report*) compare_flags+=("-report=$(realpath -m -- "$value")") ;;
        *)
          [[ $value =~ ^[1-9][0-9]*(\.[0-9]+)?$ ]] || die "-max_slowdown is a factor such as 1.05, not $value"
          compare_flags+=("-max_slowdown=$value")
          ;;
      esac
      ;;
    *) time_flags+=("$word") ;;
  esac
done
[[ $rounds =~ ^[1-9][0-9]*$ ]] || die "-rounds takes a number above 0, not $rounds"

# Prints the path of a release's program, building it if need be.
program_of() {
  local commit tree
  if [[ -f $1 && -x $1 ]]; then
    realpath "$1"
    return
  fi
  commit=$(git -C "$root" rev-parse --quiet --verify --end-of-options "$1^{commit}") ||
    die "$1 is neither a program nor a git revision"
  tree=$build/releases/$commit
  if [[ ! -f $tree/built ]]; then
    echo "Building $1" >&2
    rm -rf "$tree"
    git clone --quiet --shared --no-checkout "$root" "$tree"
    git -C "$tree" checkout --quiet --detach "$commit"
    [[ ! -f $root/Makefile.config ]] || cp "$root/Makefile.config" "$tree"
    { "$tree/scripts/install_dependencies.sh" && make -C "$tree" BUILD_DIR=build; } >"$tree/build.log" 2>&1 ||
      die "$1 does not build; see $tree/build.log"
    touch "$tree/built"
  fi
  echo "$tree/build/tools/caffe"
}

programs=()
for release in "${releases[@]}"; do
  program=$(program_of "$release")
  programs+=("$program")
done
build_tools >&2

runs=$(mktemp -d)
trap 'rm -rf "$runs"' EXIT
sides=("old/${releases[0]##*/}" "new/${releases[1]##*/}")
mkdir -p "$runs/${sides[0]}" "$runs/${sides[1]}"

time_once() {
  local program=${programs[$1]} output json=()
  output=$runs/${sides[$1]}/$(printf %04d "$2")
  [[ $("$program" help time 2>&1 || true) != *"  -json "* ]] || json=(-json "$output")
  GLOG_logtostderr=1 "$program" time -model "$model" "${time_flags[@]}" "${json[@]}" >"$runs/log" 2>&1 ||
    die "${releases[$1]} failed: $(tail -n 5 "$runs/log")"
  [[ -f $output ]] || cp "$runs/log" "$output"
}

caffe=$(realpath "$caffe")
for ((round = 1; ; rounds *= 2)); do
  for (( ; round <= rounds; ++round)); do
    echo "Round $round of $rounds" >&2
    time_once $((round % 2)) "$round" # each goes first in turn, so that a steady drift cancels
    time_once $((1 - round % 2)) "$round"
  done
  before=${status:-0} status=0
  (cd "$runs" && "$caffe" compare "${sides[@]}" "${compare_flags[@]}") >"$runs/report" || status=$?
  # Each look at the runs is a chance of a false alarm, so a slowdown has to show twice in a row.
  (((status == 3 || (status == 2 && before != 2)) && rounds < max_rounds)) || break
  tail -n 1 "$runs/report" >&2
done
cat "$runs/report"
exit "$status"
