# shellcheck shell=bash
# Sourced by the scripts for segmentation data sets.
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"

# convert_split OUTPUT SPLIT [FLAGS...]: makes the LMDBs from a split's two lists, unless they exist.
convert_split() {
  local stem=$1/$2
  shift 2
  if [[ -d ${stem}_images_lmdb && -d ${stem}_labels_lmdb ]]; then
    echo "${stem}_images_lmdb and ${stem}_labels_lmdb exist; remove them to convert again."
  else
    "$caffe" convert_image_labels "$@" "$stem"_{images,labels}.txt "$stem"_{images,labels}_lmdb
  fi
}
