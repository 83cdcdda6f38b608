#!/usr/bin/env bash
# Draws a small data set, converts it to LMDB, trains a segmentation net and labels new pictures.
# usage: scripts/demo.sh [FOLDER]    (default: demo/ in the checkout)
set -euo pipefail
source "$(dirname "$0")/common.sh"

folder=${1:-$root/demo}
if [[ -n $(ls -A "$folder" 2>/dev/null) && ! -f $folder/.doppio-demo ]]; then
  die "$folder holds other files; name a new or empty folder"
fi
build_tools
mkdir -p "$folder"
cd "$folder"
touch .doppio-demo
rm -rf {train,val}_{images,labels}_lmdb predictions
cp "$root"/models/scenes/{solver,train_val}.prototxt .

show() {
  printf '\n$ caffe %s\n' "$*"
  "$caffe" "$@"
}

show generate_scenes .
for split in train val; do
  show convert_image_labels "$split"_{images,labels}.txt "$split"_{images,labels}_lmdb
done
show train -solver solver.prototxt
weights=scenes_iter_$(sed -n 's/^max_iter: //p' solver.prototxt).caffemodel
show predict -model train_val.prototxt -weights "$weights" -output predictions val/images

"$caffe" test -model train_val.prototxt -weights "$weights" -iterations 40 2>test.log ||
  die "$(tail -n 1 test.log)"
score() { sed -n "s/.*] $1 = //p" test.log; }
echo
echo "Pixel accuracy: $(score accuracy)"
echo "Mean IoU:       $(score mean_iou)"
echo "Overlays:       $PWD/predictions"
