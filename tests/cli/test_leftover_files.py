"""What a killed run leaves behind is cleared by the next."""


def test_cdi_generate_clears_a_temporary_file(gpunode, node, tmp_path):
    directory = tmp_path / "cdi"
    directory.mkdir()
    (directory / ".gpunode-new").write_text("cdiVersion: 0.")
    gpunode("cdi", "generate", "--root", node({}).root, "--output", directory / "nvidia.yaml")
    assert [path.name for path in directory.iterdir()] == ["nvidia.yaml"]
