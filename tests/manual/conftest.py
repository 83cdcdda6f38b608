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
def build():
    return Path(caffe.__file__).parents[2]


@pytest.fixture
def examples(root):
    def examples(page, language):
        return re.findall(rf"^```{language}\n(.*?)^```", (root / page).read_text(), re.M | re.S)

    return examples
