"""The `export` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rllib_aprl import files
from rllib_aprl.cli import options
from rllib_aprl.cli.output import print_json, say
from rllib_aprl.errors import InputError

if TYPE_CHECKING:
    from onnx import ValueInfoProto

    from rllib_aprl.games import Game, Seat
    from rllib_aprl.policies import Player


def export(
    player: Annotated[str, typer.Argument(metavar="PLAYER", help=options.PLAYER)],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="FILE.onnx or FILE.zip. Default: the player's name.onnx."
        ),
    ] = None,
    game: options.PlayersGame = None,
    seat: options.PlayersSeat = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that is there.")] = False,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Write a policy as ONNX, or as the Stable-Baselines3 model that it came from.

    \b
    Examples:
      rllib_aprl export runs/mine --out adversary.onnx
      rllib_aprl export runs/hardened --out model.zip
      rllib_aprl export bundled --game YouShallNotPass
    """
    from rllib_aprl.evaluation.placing import place
    from rllib_aprl.policies.composite import NoiseBall
    from rllib_aprl.policies.loading import PlayerSpec
    from rllib_aprl.policies.onnx_export import onnx_model
    from rllib_aprl.policies.onnx_graph import ACTION, LOGITS

    spec = PlayerSpec.parse(player)
    out = out.expanduser() if out else Path(f"{spec.short_name.replace(':', '_')}.onnx")
    if out.suffix.lower() not in (".onnx", ".zip") or out.is_dir():
        raise InputError(f"--out must name a file that ends in .onnx or .zip, not {out}.")
    _check_free(out, force)
    found, own = place(spec.text, game, seat)
    loaded = spec.load(found, own)
    if out.suffix.lower() == ".zip":
        _write_sb3(player, loaded, found, own, out, force, as_json)
        return
    model = onnx_model(loaded, player, found, own)
    files.write_bytes(out, model.SerializeToString())
    if isinstance(loaded, NoiseBall):
        say("A noise ball is exported with its mean actions alone.")
    inputs, outputs = (dict(map(_port, side)) for side in (model.graph.input, model.graph.output))
    if as_json:
        where = {"file": str(out), "game": found.name, "seat": own.name}
        print_json({"format_version": 1, **where, "inputs": inputs, "outputs": outputs})
        return
    print(_written(out, found, own))
    for title, ports in (("Inputs: ", inputs), ("Outputs:", outputs)):
        print(title, ", ".join(f"{n} ({', '.join(map(str, shape))})" for n, shape in ports.items()))
    if own.choices and ACTION in outputs and LOGITS not in outputs:
        print("It has no logits to sample from, so play its action.")


def _write_sb3(
    name: str, player: "Player", game: "Game", seat: "Seat", out: Path, force: bool, as_json: bool
) -> None:
    from rllib_aprl.policies.sb3_export import sb3_files, takes_masks

    contents = sb3_files(name, player, game, seat, out)
    for path in contents:
        _check_free(path, force)
    for path, content in reversed(contents.items()):  # so that no model lacks its statistics
        files.write_bytes(path, content)
    if seat.has_legal_moves and not takes_masks(contents[out]):
        say("Here it keeps to the legal moves. Its library will not, so mask its logits yourself.")
    statistics = next((str(path) for path in contents if path != out), None)
    if as_json:
        where = {"file": str(out), "statistics": statistics, "game": game.name, "seat": seat.name}
        print_json({"format_version": 1, **where})
        return
    print(_written(out, game, seat))
    if statistics:
        print(f"Its VecNormalize statistics, which are the original's, are in {statistics}.")


def _written(out: Path, game: "Game", seat: "Seat") -> str:
    """A policy does not record whether it was trained in one seat or in both."""
    alike = [repr(each.name) for each in game.seats if each.layout == seat.layout]
    return f"Wrote {out}, which fits the spaces of {' and '.join(alike)} in {game.name}."


def _check_free(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise InputError(f"{path} exists. Choose another --out, or replace it with --force.")


def _port(port: "ValueInfoProto") -> tuple[str, list[str | int]]:
    return port.name, [size.dim_param or size.dim_value for size in port.type.tensor_type.shape.dim]
