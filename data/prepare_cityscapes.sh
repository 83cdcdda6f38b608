#!/usr/bin/env bash
# Makes LMDBs from Cityscapes, with its 19 training classes and 255 for everything else.
# usage: data/prepare_cityscapes.sh DOWNLOAD [OUTPUT [FLAGS of convert_image_labels...]]
# DOWNLOAD holds leftImg8bit and gtFine, unpacked.
set -euo pipefail
source "$(dirname "$0")/pairs.sh"

(($# >= 1)) || die "usage: $0 DOWNLOAD [OUTPUT [FLAGS...]]"
[[ -d $1/leftImg8bit && -d $1/gtFine ]] || die "$1 has no leftImg8bit and gtFine folders"
require_tools
download=$(realpath "$1")
output=${2:-$root/data/cityscapes}

training_ids='7:0,8:1,11:2,12:3,13:4,17:5,19:6,20:7,21:8,22:9,23:10,24:11,25:12,26:13,27:14,28:15'
training_ids+=',31:16,32:17,33:18,*:255'

mkdir -p "$output"
for split in train val; do
  find "$download/leftImg8bit/$split/" -name '*_leftImg8bit.png' | LC_ALL=C sort \
    >"$output/${split}_images.txt"
  while IFS= read -r image; do
    frame=${image#"$download/leftImg8bit/"}
    printf '%s\n' "$download/gtFine/${frame%_leftImg8bit.png}_gtFine_labelIds.png"
  done <"$output/${split}_images.txt" >"$output/${split}_labels.txt"
  convert_split "$output" "$split" -encoded -label_map "$training_ids" "${@:3}"
done
