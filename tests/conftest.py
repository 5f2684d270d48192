import functools

import pytest


@pytest.fixture(scope="session")
def backbone_folder(tmp_path_factory):
    """The folder of a tiny stock checkpoint, by model type."""
    import tiny
    import torch

    torch.set_num_threads(1)  # tiny models only lose time to threads

    @functools.cache
    def make(kind):
        folder = tmp_path_factory.mktemp(kind)
        tiny.save_backbone(kind, folder)
        return folder

    return make


@pytest.fixture(scope="session", params=["xlnet", "llama", "gpt2"])
def backbone(request, backbone_folder):
    return backbone_folder(request.param)


@pytest.fixture(scope="session")
def corpus_folder(tmp_path_factory):
    import tiny

    return tiny.save_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory, backbone_folder, corpus_folder):
    """A tiny checkpoint that has learned the tiny corpus, with guidance and a reaction head."""
    import train

    folder = tmp_path_factory.mktemp("run") / "model"
    train.main(
        f"--data {corpus_folder} --backbone {backbone_folder('llama')} --output_dir {folder} --bf16 false "
        "--max_steps 200 --eval_steps 100 --learning_rate 1e-2 --latent_size 4 --disable_tqdm true".split()
    )
    return folder


@pytest.fixture
def hub():
    from loopback_hub import LoopbackHub

    with LoopbackHub() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def starter_folder():
    from modeling_emoelicitor import starter_checkpoint

    try:
        return starter_checkpoint()
    except OSError as error:
        pytest.skip(f"the starter's backbone does not download here: {error}")
