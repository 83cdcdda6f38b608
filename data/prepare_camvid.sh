#!/usr/bin/env bash
# Makes lists and LMDBs for models/reference from the 11-class CamVid that came with SegNet.
# usage: data/prepare_camvid.sh DOWNLOAD [OUTPUT]
# DOWNLOAD holds train, trainannot, val and valannot, or else {train,val}/{images,labels}.
set -euo pipefail
source "$(dirname "$0")/pairs.sh"

(($# == 1 || $# == 2)) || die "usage: $0 DOWNLOAD [OUTPUT]"
[[ -d $1 ]] || die "$1 is not a folder"
require_tools
download=$(realpath "$1")
output=${2:-$root/data/camvid}

for split in train val; do
  images=$download/$split labels=$download/${split}annot
  [[ -d $labels ]] || images=$download/$split/images labels=$download/$split/labels
  [[ -d $images && -d $labels ]] || die "$download has no $split and ${split}annot folders"
  mkdir -p "$output"
  find "$images/" -maxdepth 1 \( -name '*.png' -o -name '*.jpg' \) | LC_ALL=C sort \
    >"$output/${split}_images.txt"
  while IFS= read -r image; do
    name=${image##*/}
    printf '%s\n' "$labels/${name%.*}.png"
  done <"$output/${split}_images.txt" >"$output/${split}_labels.txt"
  # Class 11 is void.
  convert_split "$output" "$split" -resize_width 240 -resize_height 180 -label_map 11:255
done
