import pytest
from bot_api import BotApi
from certificates import self_signed
from socks_proxy import SocksProxy


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_the_environments_proxy_carries_messages_and_files(
    start_bot, telegram, model, monkeypatch, scheme
):
    with SocksProxy(monkeypatch, scheme) as proxy:
        bot = start_bot(telegram__api_url=telegram.url.replace("127.0.0.1", "telegram.test"))
        telegram.write(document=telegram.file(b"The rent is 940 euros.", file_name="lease.txt"))
        telegram.shown("Noted.")
        bot.stop()
    assert "telegram.test" in proxy.asked and "940 euros" in model.prompt


def test_behind_a_proxy_a_python_without_root_certificates_uses_certifis(
    start_bot, monkeypatch, tmp_path
):
    certificate, context = self_signed(tmp_path, "telegram.test")
    monkeypatch.setattr("certifi.where", lambda: str(certificate))
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    secure = BotApi(tls=context)
    with SocksProxy(monkeypatch):
        url = secure.url.replace("http://127.0.0.1", "https://telegram.test")
        bot = start_bot(telegram__api_url=url)
        secure.write("/help")
        assert secure.shown("/recall")
        bot.stop()
    secure.stop()
