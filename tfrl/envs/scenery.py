"""Variations in how a dm_control scene looks. Import this only after `renderer.activate`."""

from typing import Any

import mujoco
import numpy as np
from PIL import Image

from tfrl.envs.contexts import Context

_SKY_SIDE = 200  # Texels. The suite's 800 take ten times as long to upload, for a difference of two grey levels.
_DARKEST = 0.05  # Pure black is where a background shows through.


class Colors:
    """Adds a colour each to the body, the floor and the top of the sky. Targets keep theirs."""

    def __init__(self, physics: Any, size: float) -> None:
        self._physics, self._size, model = physics, size, physics.model
        self._materials = [i for i in range(model.nmat) if model.id2name(i, "material").startswith("self")]
        self._geoms = np.flatnonzero((model.geom_matid < 0) & (model.body_weldid[model.geom_bodyid] > 0))
        self._material_colors, self._geom_colors = model.mat_rgba[self._materials, :3], model.geom_rgba[self._geoms, :3]

        floors = model.geom_matid[(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE) & (model.geom_matid >= 0)]
        self._skies = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX).tolist()
        textures = {*self._skies, *model.mat_texid[floors].ravel().tolist()} - {-1}
        self._textures = {i: self._picture(i) for i in sorted(textures) if model.tex_nchannel[i] == 3}
        self._tops = {
            i: np.percentile(np.asarray(self._textures[i])[::7, ::7], 95, axis=(0, 1)) for i in self._textures
        }
        self._stale = False

    def __call__(self, context: Context) -> None:
        model, (body, floor, sky) = self._physics.model, self._size * context.draw("color", 3, 3)
        model.mat_rgba[self._materials, :3] = np.clip(self._material_colors + body, _DARKEST, 1)
        model.geom_rgba[self._geoms, :3] = np.clip(self._geom_colors + body, _DARKEST, 1)
        levels = np.arange(256)[:, None]
        for i, picture in self._textures.items():
            # The sky fades to black, and its change fades with it.
            change = sky * np.minimum(levels / np.maximum(self._tops[i], 1), 1) if i in self._skies else floor
            table = np.clip(levels + 255 * change, 0 if i in self._skies else 255 * _DARKEST, 255).astype(np.uint8)
            texels = np.asarray(picture.point(table.T.ravel().tolist())).ravel()
            model.tex_data[model.tex_adr[i] :][: texels.size] = texels
        self._stale = True

    def upload(self) -> None:
        """Hand changed textures to the renderer, before it draws."""
        if self._stale:
            model, contexts, self._stale = self._physics.model, self._physics.contexts, False
            with contexts.gl.make_current() as gl:
                for i in self._textures:
                    gl.call(mujoco.mjr_uploadTexture, model.ptr, contexts.mujoco.ptr, i)

    def _picture(self, i: int) -> Image.Image:
        model = self._physics.model
        width, height = int(model.tex_width[i]), int(model.tex_height[i])
        picture = Image.frombytes("RGB", (width, height), model.tex_data[model.tex_adr[i] :][: 3 * width * height])
        if i in self._skies and width > _SKY_SIDE:
            picture = picture.resize((_SKY_SIDE, _SKY_SIDE * height // width), Image.Resampling.BOX)
            model.tex_width[i], model.tex_height[i] = picture.size
        return picture


class Viewpoint:
    """Swings and rolls each camera around what it looks at, by up to `degrees`. Its distance changes by as many %."""

    def __init__(self, physics: Any, degrees: float) -> None:
        self._model, self._degrees = physics.model, degrees
        self._poses = list(zip(self._model.cam_pos.copy(), self._model.cam_quat.copy(), strict=True))

    def __call__(self, context: Context) -> None:
        *angles, farther = self._degrees * context.draw("camera", 4)
        turn, before, after = np.zeros(4), np.zeros(3), np.zeros(3)
        mujoco.mju_euler2Quat(turn, np.radians(angles), "xyz")
        for i, (position, orientation) in enumerate(self._poses):
            # A camera looks down its own z axis, at about the distance of the body that it hangs from.
            back = np.array([0, 0, np.linalg.norm(position)])
            mujoco.mju_mulQuat(self._model.cam_quat[i], orientation, turn)
            mujoco.mju_rotVecQuat(before, back, orientation)
            mujoco.mju_rotVecQuat(after, back, self._model.cam_quat[i])
            self._model.cam_pos[i] = position - before + after * (1 + farther / 100)


class Lighting:
    """Dims or brightens each light by a factor of up to 1 + `size`, tints it, and moves it sideways."""

    def __init__(self, physics: Any, size: float) -> None:
        model, self._size = physics.model, size
        headlight = model.vis.headlight
        self._colors = [(x, x.copy()) for x in (headlight.ambient, headlight.diffuse, *model.light_diffuse)]
        self._model, self._positions, self._directions = model, model.light_pos.copy(), model.light_dir.copy()

    def __call__(self, context: Context) -> None:
        for (color, stock), (power, *tint) in zip(
            self._colors, context.draw("light", len(self._colors), 4), strict=True
        ):
            color[:] = stock * (1 + self._size) ** (power + np.array(tint) / 4)
        aside = self._size / 2 * context.draw("light's place", len(self._positions), 3) * (1, 1, 0)
        directions = self._directions - aside
        self._model.light_pos[:] = self._positions + aside * np.linalg.norm(self._positions, axis=1, keepdims=True)
        self._model.light_dir[:] = directions / np.linalg.norm(directions, axis=1, keepdims=True)


def hide_floor(physics: Any) -> None:
    physics.model.geom_rgba[physics.model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE, 3] = 0
