#!/usr/bin/env bash
# Prepares the data for one of the models, and trains it in examples/NAME.
# usage: scripts/example.sh segnet [CAMVID_DOWNLOAD]     without one, on drawn scenes
#        scripts/example.sh pretrained [CAMVID_DOWNLOAD] the same, on an imported ResNet-18
#        scripts/example.sh bypass [GENERATOR FLAG...]   as in --steps 32 --feedback
#        scripts/example.sh text_lines
#        scripts/example.sh detector                     on drawn scenes
#        scripts/example.sh bccd BCCD_DOWNLOAD
# What follows a `--` goes to caffe train. EXAMPLES names another folder than examples/.
set -euo pipefail
source "$(dirname "$0")/common.sh"

name=${1:-}
[[ $name =~ ^(segnet|pretrained|bypass|text_lines|detector|bccd)$ ]] ||
  die "usage: $0 segnet|pretrained|bypass|text_lines|detector|bccd [ARGUMENT...] [-- TRAIN FLAG...]"
shift
own=()
while (($# > 0)) && [[ $1 != -- ]]; do
  own+=("$1")
  shift
done

build_tools
folder=${EXAMPLES:-$root/examples}/$name
mkdir -p "$folder"
cp "$root/models/$name"/*.prototxt "$folder"
case $name in
  segnet | pretrained)
    download=${own[0]:-$folder/scenes}
    ((${#own[@]} > 0)) || "$caffe" generate_scenes "$download"
    rm -rf "$folder"/{train,val}_{images,labels}_lmdb
    CAFFE=$caffe "$root/data/prepare_camvid.sh" "$download" "$folder"
    ;;
  bypass)
    python3 "$root/models/bypass/generate.py" "${own[@]}" >"$folder/train_val.prototxt"
    "$caffe" generate_digits -max_length 1 -min_length 1 -train_images 4000 -val_images 512 "$folder"
    ;;
  text_lines)
    ((${#own[@]} == 0)) || die "text_lines takes no arguments; flags for caffe train follow a --"
    "$caffe" generate_digits -train_images 4000 -val_images 512 "$folder"
    ;;
  detector)
    ((${#own[@]} == 0)) || die "detector takes no arguments; flags for caffe train follow a --"
    "$caffe" generate_scenes -train_images 1000 -val_images 200 "$folder"
    ;;
  bccd)
    ((${#own[@]} == 1)) || die "usage: $0 bccd BCCD_DOWNLOAD [-- TRAIN FLAG...]"
    rm -rf "$folder"/{train,val,test}_lmdb
    CAFFE=$caffe "$root/data/prepare_bccd.sh" "${own[0]}" "$folder"
    ;;
esac
cd "$folder"
if [[ $name == pretrained ]]; then
  if [[ ! -f backbone.onnx ]]; then
    [[ -n ${PYTHON:-} ]] || python_environment timm-tools timm onnxscript
    "${PYTHON:-$build/timm-tools/bin/python}" "$root/models/pretrained/export_backbone.py"
  fi
  "$caffe" convert -model backbone.onnx -to doppio -output backbone \
    -mean 0.485,0.456,0.406 -std 0.229,0.224,0.225
  # The data layers take the place of the backbone's first layer, its Input.
  sed '1,/^}/d' backbone.prototxt | cat data.prototxt - head.prototxt >train_val.prototxt
  set -- -- -weights backbone.caffemodel "${@:2}"
fi
"$caffe" train -solver solver.prototxt "${@:2}"
echo "The net, its data and its weights are in $folder."
