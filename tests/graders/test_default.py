from regrade.graders.default import default_spec


def test_without_ollama_the_default_is_builtin_with_the_step_to_the_llm(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    spec, why = default_spec()
    assert spec == "builtin"
    assert "install Ollama" in why


def test_an_installed_ollama_makes_it_deepseek(monkeypatch, tmp_path):
    (tmp_path / "ollama").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert default_spec()[0] == "ollama:deepseek-r1:8b"


def test_so_does_ollama_host_which_is_not_printed(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("OLLAMA_HOST", "http://me:hunter2@127.0.0.1:1")
    spec, why = default_spec()
    assert spec == "ollama:deepseek-r1:8b"
    assert "hunter2" not in why
