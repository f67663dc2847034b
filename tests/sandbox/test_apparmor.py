import pytest


@pytest.mark.parametrize(
    ("restricted", "complaint", "is_apparmor"),
    [
        ("1", "loopback: Failed RTM_NEWADDR: Operation not permitted", True),
        ("1", "setting up uid map: Permission denied", True),
        ("1", "Unknown option --clearenv", False),
        ("0", "setting up uid map: Permission denied", False),
    ],
)
def test_doctor_says_why_an_installed_bubblewrap_does_not_start(
    cli, tmp_path, monkeypatch, restricted, complaint, is_apparmor
):
    (program := tmp_path / "bwrap").write_text(f"#!/bin/sh\necho 'bwrap: {complaint}' >&2; exit 1")
    program.chmod(0o755)
    (switch := tmp_path / "switch").write_text(f"{restricted}\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("everthread.tools.sandbox.bubblewrap.APPARMOR_SWITCH", switch)
    said = " ".join(cli("doctor").out.split())
    assert complaint in said and "apt install bubblewrap" not in said
    assert ("sudo apparmor_parser --replace /etc/apparmor.d/bwrap" in said) is is_apparmor
