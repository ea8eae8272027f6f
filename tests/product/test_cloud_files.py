import re

import numpy as np
import pytest
import trimesh

from benchmarks.inputs import data_folder
from p2s_fast import data
from p2s_fast.errors import InputError

POINTS = [[0.5, -1.25, 2], [665171.375, 0, 0.001]]


@pytest.mark.parametrize(
    "text",
    [
        "0.5 -1.25 2\n665171.375 0 1e-3",
        "\ufeff  0.5\t-1.25  2 255 0 0\r\n\r\n665171.375\t0\t0.001 0 0 0\r\n",
        "2\n0.5 -1.25 2\n665171.375 0 0.001\n",
        "0.5, -1.25, 2,\n,,,\n665171.375, 0, 0.001,\n",
        "0,5;-1,25;2\n665171,375;0;0,001\n",
        "0,5\t-1,25\t2\n665171,375\t0\t0,001\n",
        'A chair\n\n,"Z (m)",part,X [m],y\n0,2,"leg; left",0.5,-1.25\n1,0.001,,665171.375,0\n',
        "point id\tx\ty\tz\tnote\n1\t0.5\t-1.25\t2\t\n2\t665171.375\t0\t0.001\tfar\n",
        "//X,Y,Z\n0.5,-1.25,2\n665171.375,0,0.001\n",
        "# id x y z\n7 0.5 -1.25 2\n# more\n8 665171.375 0 0.001\n",
        "# columns: x y z\n0.5 -1.25 2 9\n665171.375 0 0.001 9\n",
    ],
)
def test_text_as_people_save_it_reads_alike(tmp_path, text):
    (path := tmp_path / "cloud.CSV").write_bytes(text.encode())
    assert data.read_cloud(path).tolist() == POINTS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"1,500;2,250;3\n", "1,500, whose comma may mark decimals or thousands"),
        ("a.csv", b"#N/A,2,3\n4,5,6\n", "could not convert string '#N/A'"),
        ("a.csv", b"x,y,z\n0,1,2,3\n", "one title for each column"),
        ("a.xyz", b"1 2\n3 4\n", "x, y and z on each line"),
        ("a.txt", "1 2 3".encode("utf-16"), "text in UTF-8"),
        ("a.ply", b"1 2 3", "must be a whole .ply file"),
        ("a.npy", b"1 2 3", "must be a whole .npy array"),
        ("a.las", b"", "must end in one of .npy"),
        ("a.npy", np.zeros((3, 100)), "got [3, 100]; transpose the last two axes"),
        ("a.npy", np.array([{}]), "with nothing pickled"),
        ("a.npy", np.zeros((2, 5, 3)), "must hold one cloud, but has 2"),
    ],
)
def test_a_file_that_does_not_fit(tmp_path, name, content, message):
    path = tmp_path / name
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    with pytest.raises(InputError, match=re.escape(message)):
        data.read_cloud(path)


@pytest.mark.parametrize("suffix", [".ply", ".obj", ".off", ".STL"])
def test_a_mesh_gives_its_triangles(tmp_path, suffix):
    box = trimesh.creation.box((1, 2, 3))
    box.export(path := tmp_path / f"box{suffix}")
    assert data.read_mesh(path).tolist() == box.triangles.tolist()
    stored = box.triangles.reshape(-1, 3) if suffix == ".STL" else box.vertices
    assert data.read_cloud(path).tolist() == stored.tolist()


def test_modelnets_glued_header(tmp_path):
    (path := tmp_path / "a.off").write_text("OFF3 1 0\n0 0 0\n1 0 0\n0 2 0\n3 0 1 2\n")
    assert data.read_mesh(path).tolist() == [[[0, 0, 0], [1, 0, 0], [0, 2, 0]]]


@pytest.mark.parametrize(
    ("name", "count", "largest_x"),
    [
        ("modelnet40_bathtub_0002.off", 700, 17.62),
        ("fuze_ascii.ply", 502, 0.03622),
        ("fuze_binary.ply", 502, 0.03622),
        ("suzanne_ascii.ply", 1966, 1.367),
        ("chair_0889_pcl.ply", 1024, 0.6407),
        ("spot.obj", 2930, 0.4716),
        ("suzanne.obj", 507, -1.127),
        ("multibody_ascii.stl", 96, 0.1252),
        ("angle_block.STL", 2112, 0.6693),
        ("agisoft_rgb.xyz", 100, 665187.9),
        ("airplane_0627.txt", 10000, 0.7955),
        ("airplane.pts", 2048, 0.9987),
    ],
)
def test_other_tools_files(name, count, largest_x):
    if not (path := data_folder() / "formats" / name).exists():
        pytest.skip("the sample files are absent; set P2S_DATA to their folder")
    points = data.read_cloud(path)
    assert (len(points), float(points[:, 0].max())) == (count, pytest.approx(largest_x, 1e-3))
