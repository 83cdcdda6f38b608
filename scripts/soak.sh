#!/usr/bin/env bash
# Trains for a long time, with tests, snapshots and a report, and prints what the process holds.
# It fails if that grows after the first fifth of the run.
# usage: scripts/soak.sh [MINUTES [FLAG...]]    (default: 20; the flags go to caffe train)
set -euo pipefail
source "$(dirname "$0")/common.sh"

minutes=${1:-20}
build_tools
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
"$caffe" generate_scenes . 2>log
for split in train val; do
  "$caffe" convert_image_labels -encoded "$split"_{images,labels}.txt "$split"_{images,labels}_lmdb 2>log
done
cp "$root/models/scenes/train_val.prototxt" .
cat >solver.prototxt <<'END'
net: "train_val.prototxt"
base_lr: 0.01 momentum: 0.9 weight_decay: 0.0005 lr_policy: "fixed" max_iter: 1000000000
display: 20 test_iter: 4 test_interval: 100 snapshot: 200 snapshot_keep: 2
END

"$caffe" train -solver solver.prototxt -report report.html "${@:2}" 2>log &
job=$!
trap 'kill "$job" 2>/dev/null; wait; rm -rf "$folder"' EXIT
echo "seconds resident_kB threads descriptors"
for ((tick = 1; tick <= 20; ++tick)); do
  sleep $((minutes * 3))
  [[ -d /proc/$job/fd ]] || die "training ended: $(tail -n 1 log)"
  descriptors=("/proc/$job/fd"/*)
  held=$(awk '/^(VmRSS|Threads)/ { printf "%s ", $2 }' "/proc/$job/status")
  echo "$((tick * minutes * 3)) $held${#descriptors[@]}" | tee -a samples
done
grep ', loss = ' log | tail -n 1
# A snapshot under way has one more descriptor.
awk 'NR == 4 { kB = $2; threads = $3; files = $4 }
     END { exit $2 > 1.05 * kB || $3 > threads || $4 > files + 1 }' samples || die "it grew"
