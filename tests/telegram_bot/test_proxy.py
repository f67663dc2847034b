import pytest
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
