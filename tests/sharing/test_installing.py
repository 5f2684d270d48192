import shutil
import zipfile

from processes import ROOT, run


def test_the_wheel_holds_every_module_and_the_starter(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    )
    run("pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")
    expected = {
        path.relative_to(ROOT).as_posix()
        for package in ("modeling_emoelicitor", "emoelicitor_cli", "data_builder")
        for path in (ROOT / package).rglob("*")
        if path.suffix in (".py", ".safetensors", ".html", ".js", ".css")
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name} == expected
