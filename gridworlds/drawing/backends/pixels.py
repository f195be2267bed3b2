"""Renders a scene with pygame. It needs no display, and works after `pygame.quit()`."""

import functools
import math
from collections.abc import Callable, Hashable, Iterable

import numpy as np
import pygame
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from gridworlds.drawing.inputs.style import LIGHT_THEME, Color, Theme
from gridworlds.drawing.scenes.scene import Label, Raster, Scene, Sprite, get_font_path

type Frame = NDArray[np.uint8]


def render_scene(scene: Scene) -> pygame.Surface:
    """Render `scene` on its background color, antialiased by supersampling."""
    size = (math.ceil(scene.width), math.ceil(scene.height))
    supersampled = pygame.Surface(
        (scene.supersampling * size[0], scene.supersampling * size[1]), depth=32
    )
    supersampled.fill(scene.theme.background)
    for raster in scene.rasters:
        _draw_raster(supersampled, raster, scene.supersampling)
    return _draw_shapes_and_labels(supersampled, scene, 0j)


def to_frame(surface: pygame.Surface) -> Frame:
    """Copy `surface` to an RGB array of shape (height, width, 3)."""
    frame = np.empty((surface.get_height(), surface.get_width(), 3), dtype=np.uint8)
    as_surface(frame).blit(surface, (0, 0))
    return frame


def as_surface(frame: Frame) -> pygame.Surface:
    """Return a surface that shares the memory of `frame`."""
    return pygame.image.frombuffer(frame.data, (frame.shape[1], frame.shape[0]), "RGB")


def draw_sprites(surface: pygame.Surface, sprites: Iterable[Sprite]) -> None:
    for position, draw, arguments in sprites:
        image, corner = _render_sprite(draw, arguments)
        surface.blit(
            image, (round(position.real + corner.real), round(position.imag + corner.imag))
        )


def draw_label(surface: pygame.Surface, label: Label, theme: Theme = LIGHT_THEME) -> pygame.Rect:
    """Draw one line of text, and return its bounding rectangle."""
    image = _render_text(
        label.text, int(label.size + 0.25), label.color, _choose_font_path(label, theme)
    )
    if label.rotated:
        image = pygame.transform.rotate(image, 90)
    fraction = {"left": 0, "center": 0.5, "right": 1}[label.align]
    left, top = (
        label.position.real - fraction * image.get_width(),
        label.position.imag - image.get_height() / 2,
    )
    return surface.blit(image, (round(left), round(top)))


def _draw_raster(supersampled: pygame.Surface, raster: Raster, supersampling: int) -> None:
    left, top, width, height = (round(supersampling * item) for item in raster.box)
    image = as_surface(np.ascontiguousarray(raster.colors))
    shrinking = image.get_width() > width or image.get_height() > height
    resize = pygame.transform.smoothscale if shrinking else pygame.transform.scale
    source = pygame.Surface(image.get_size(), depth=32)
    source.blit(image, (0, 0))
    supersampled.blit(
        resize(source, (max(width, supersampling), max(height, supersampling))), (left, top)
    )


def _draw_shapes_and_labels(
    supersampled: pygame.Surface, scene: Scene, corner: complex
) -> pygame.Surface:
    """Draw the polygons, downsample the surface, and draw the text."""
    for shapes in scene.shapes:
        points = (shapes.polygons - corner) * scene.supersampling
        polygons = np.stack([points.real, points.imag], axis=-1) - 0.01
        for polygon, color in zip(polygons.tolist(), shapes.colors.tolist(), strict=True):
            pygame.draw.polygon(supersampled, color, polygon)
    size = (
        supersampled.get_width() // scene.supersampling,
        supersampled.get_height() // scene.supersampling,
    )
    surface = pygame.transform.smoothscale(supersampled, size)
    for label in scene.labels:
        draw_label(surface, label._replace(position=label.position - corner), scene.theme)
    return surface


@functools.lru_cache(maxsize=512)
def _render_sprite(
    draw: Callable[..., None], arguments: tuple[Hashable, ...]
) -> tuple[pygame.Surface, complex]:
    """Render a sprite on a transparent surface.

    Return it with the offset of its top left corner.
    """
    scene = Scene(0, 0)
    scene.supersampling = 4
    draw(scene, *arguments)
    if not scene.shapes:
        (label,) = scene.labels
        image = _render_text(
            label.text, int(label.size), label.color, _choose_font_path(label, scene.theme)
        )
        return image, -0.5j * image.get_height()
    points = np.concatenate([shapes.polygons.ravel() for shapes in scene.shapes])
    corner = complex(math.floor(points.real.min()) - 1, math.floor(points.imag.min()) - 1)
    size = (math.ceil(np.ptp(points.real)) + 3, math.ceil(np.ptp(points.imag)) + 3)
    supersampled = pygame.Surface(
        (scene.supersampling * size[0], scene.supersampling * size[1]), pygame.SRCALPHA
    )
    # Antialiased edges then blend with the sprite's color instead of black.
    supersampled.fill((*scene.shapes[0].colors[0].tolist(), 0))
    return _draw_shapes_and_labels(supersampled, scene, corner), corner


@functools.lru_cache(maxsize=8192)
def _render_text(text: str, size: int, color: Color, font_path: str) -> pygame.Surface:
    """Render `text` with Pillow, because pygame's fonts crash after `pygame.quit()`."""
    font = _load_font(font_path, size)
    image = Image.new("RGBA", (math.ceil(font.getlength(text)) + 1, sum(font.getmetrics())))
    image.paste((*color, 0), (0, 0, *image.size))
    ImageDraw.Draw(image).text((0, 0), text, color, font)
    return pygame.image.frombytes(image.tobytes(), image.size, "RGBA")


@functools.lru_cache(maxsize=32)
def _load_font(font_path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_path, size)


def _choose_font_path(label: Label, theme: Theme) -> str:
    """Return the theme's font, or DejaVu Sans if it lacks a character or the minus sign."""
    if theme.fonts is not None:
        from matplotlib.font_manager import get_font

        font_face = get_font(theme.fonts[label.bold])
        if all(font_face.get_char_index(ord(character)) for character in label.text + "−"):
            return theme.fonts[label.bold]
    return get_font_path(label.bold)
