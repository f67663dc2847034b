"""Themes. Each is two colours: the browser derives every shade from them."""

from dataclasses import dataclass
from pathlib import Path

from gradio.themes import Base, Color

from ...config.sections import WebSettings

_SERIF = "Charter, 'Iowan Old Style', Georgia, 'Liberation Serif', serif"
_STYLES = Path(__file__).parent / "styles"
# Lightness is fixed for each shade, so text stays readable whatever the colours are.
_LIGHTNESS = (0.985, 0.965, 0.92, 0.86, 0.72, 0.5, 0.48, 0.35, 0.27, 0.225, 0.19)
_ACCENT_CHROMA = (0.015, 0.03, 0.05, 0.09, 0.14, 0.2, 0.2, 0.12, 0.08, 0.06, 0.04)
_TINT_CHROMA = (0.006, 0.01, 0.014, 0.018, 0.022, 0.025, 0.025, 0.022, 0.02, 0.018, 0.016)


@dataclass(frozen=True)
class Theme:
    accent: str
    tint: str
    """The hue of backgrounds and text."""
    reading_font: str = "var(--font)"


THEMES = {
    "indigo": Theme("#4f46e5", "#64748b"),
    "paper": Theme("#b4532a", "#a68a5b", _SERIF),
    "forest": Theme("#15803d", "#5b7f6a"),
    "graphite": Theme("#3f3f46", "#777777"),
}


def chosen_theme(settings: WebSettings) -> Theme:
    if settings.theme == "custom" and settings.colours:
        return Theme(settings.colours[0], settings.colours[-1])
    return THEMES.get(settings.theme, THEMES["indigo"])


def stylesheet(theme: Theme) -> str:
    chosen = (
        f"--et-hue: {theme.accent}; --et-tint: {theme.tint}; --et-reading: {theme.reading_font}"
    )
    sheets = (path.read_text(encoding="utf-8") for path in sorted(_STYLES.glob("*.css")))
    return "\n".join([f":root {{ {chosen}; }}", *sheets])


def gradio_theme() -> Base:
    """The shades that `styles/base.css` chooses from, and Gradio's page in those colours."""
    accent = _shades("--et-hue", _ACCENT_CHROMA)
    ours = {
        "body_background_fill": "var(--et-page)",
        "body_text_color": "var(--et-text)",
        "body_text_color_subdued": "var(--et-faint)",
    }
    return Base(
        primary_hue=accent,
        secondary_hue=accent,
        neutral_hue=_shades("--et-tint", _TINT_CHROMA),
        radius_size="lg",
        font=["sans-serif"],
        font_mono=["monospace"],
    ).set(
        **ours,
        **{f"{name}_dark": value for name, value in ours.items()},
    )


def _shades(variable: str, chromas: tuple[float, ...]) -> Color:
    return Color(
        *(
            f"oklch(from var({variable}) {lightness} min(c, {chroma}) h)"
            for lightness, chroma in zip(_LIGHTNESS, chromas, strict=True)
        )
    )
