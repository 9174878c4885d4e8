from corestage_runtime.machine.disk import size_of


def test_a_size_counts_linked_files_and_passes_over_missing_ones(tmp_path):
    (blob := tmp_path / "blob").write_bytes(bytes(1000))
    (model := tmp_path / "model/part").mkdir(parents=True)
    (model / "config.json").write_bytes(b"{}")
    (model / "weights").symlink_to(blob)
    (model / "gone").symlink_to(tmp_path / "nothing")
    assert size_of(model.parent) == 1002
    assert size_of(blob) == 1000
    assert size_of(tmp_path / "nothing") == 0
