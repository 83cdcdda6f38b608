#!/usr/bin/env bash
# Makes the label map and LMDBs for models/bccd from the BCCD data set.
# usage: data/prepare_bccd.sh DOWNLOAD [OUTPUT]
# DOWNLOAD holds JPEGImages and Annotations. The splits are in ImageSets/Main, as they are published,
# or else in train.txt, val.txt and test.txt, with lines of an image and its annotation.
set -euo pipefail
source "$(dirname "$0")/../scripts/common.sh"

(($# == 1 || $# == 2)) || die "usage: $0 DOWNLOAD [OUTPUT]"
[[ -d $1/JPEGImages && -d $1/Annotations ]] || die "$1 has no JPEGImages and Annotations folders"
require_tools
download=$(realpath "$1")
output=${2:-$root/data/bccd}

mkdir -p "$output"
printf '%s\n' RBC WBC Platelets >"$output/classes.txt"
"$caffe" create_label_map -include_background "$output/classes.txt" "$output/labelmap.prototxt"
for split in train val test; do
  list=$download/$split.txt
  if [[ ! -f $list ]]; then
    list=$output/$split.txt
    sed -nE 's|^([^[:space:]]+).*|JPEGImages/\1.jpg Annotations/\1.xml|p' \
      "$download/ImageSets/Main/$split.txt" >"$list"
  fi
  "$caffe" convert_annoset -anno_type detection -encoded -label_map_file "$output/labelmap.prototxt" \
    "$download/" "$list" "$output/${split}_lmdb"
done
