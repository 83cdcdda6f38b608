import json
import re
import shutil
import subprocess
from pathlib import Path

import caffe
import pytest

PREPARE = """
caffe generate_scenes -train_images 8 -val_images 2 .
for part in train val; do
  convert_image_labels ${part}_images.txt ${part}_labels.txt ${part}_images_lmdb ${part}_labels_lmdb
done
caffe train -solver solver.prototxt
for name in net net_iter_800 a b; do cp scenes_iter_4.caffemodel $name.caffemodel; done
cp scenes_iter_2.solverstate net_iter_400.solverstate
caffe convert -model train_val.prototxt -weights net.caffemodel -to jacinto-0.17 -output deploy
cp -r val/images photos
mkdir my_data
cp -r train/images classes.txt my_data
cp -r train/labels my_data/masks
cp photos/0.png a.jpg
echo a.jpg >list.txt
echo 0.png 3 >train.txt
cp val_images.txt images.txt
cp val_labels.txt labels.txt
"""


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    model = Path(__file__).resolve().parents[2] / "models/scenes"
    brief = {"max_iter": 4, "test_iter": 1, "batch_size": 2, "crop_size": 16}
    for file in model.glob("*.prototxt"):
        text = re.sub(
            rf"\b({'|'.join(brief)}): \d+", lambda m: f"{m[1]}: {brief[m[1]]}", file.read_text()
        )
        (folder / file.name).write_text(text + "snapshot: 2\n" * (file.stem == "solver"))
    tools = Path(caffe.__file__).parents[2] / "tools"
    subprocess.run(["bash", "-ec", f'PATH="$0:$PATH"{PREPARE}', tools], cwd=folder, check=True)
    return folder


@pytest.fixture
def project(prepared, root):
    """The files that the manual speaks of, for a net that trains at once."""
    shutil.copytree(prepared, ".", dirs_exist_ok=True)
    Path("models").symlink_to(root / "models")


@pytest.fixture
def detector(project, root, write):
    """The files of the page on detection, in place of their namesakes."""
    shutil.copy(root / "models/detector/train_val.prototxt", ".")
    caffe.Net("train_val.prototxt", caffe.TEST).save("net.caffemodel")
    write("classes.txt", "building\ntree\ncar\nsign\n")
    for folder in "voc", "train2017":
        shutil.copytree("photos", folder)
    corners = "<xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>40</ymax>"
    car = f"<object><name>car</name><bndbox>{corners}</bndbox></object>"
    write("voc/0.xml", f"<annotation>{car}</annotation>")
    for name in "train.txt", "test.txt":
        write(name, "0.png 0.xml")
    coco = {
        "images": [{"id": 1, "file_name": "0.png"}],
        "annotations": [{"image_id": 1, "category_id": 3, "bbox": [1, 2, 29, 38]}],
        "categories": [{"id": 3, "name": "car"}],
    }
    write("instances_train2017.json", json.dumps(coco))


@pytest.fixture
def build():
    return Path(caffe.__file__).parents[2]


@pytest.fixture
def examples(root):
    def examples(page, language):
        return re.findall(rf"^```{language}\n(.*?)^```", (root / page).read_text(), re.M | re.S)

    return examples
