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


def export(
    player: Annotated[str, typer.Argument(metavar="PLAYER", help=options.PLAYER)],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.onnx", help="Default: the player's name, in this folder."),
    ] = None,
    game: options.PlayersGame = None,
    seat: options.PlayersSeat = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that is there.")] = False,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Write a policy as one ONNX file, with its normalisation inside.

    \b
    Examples:
      rllib_aprl export runs/mine --out adversary.onnx
      rllib_aprl export bundled --game YouShallNotPass
    """
    from rllib_aprl.evaluation.placing import place
    from rllib_aprl.policies.composite import NoiseBall
    from rllib_aprl.policies.loading import PlayerSpec
    from rllib_aprl.policies.onnx_export import onnx_model

    spec = PlayerSpec.parse(player)
    out = out.expanduser() if out else Path(f"{spec.short_name.replace(':', '_')}.onnx")
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise InputError(f"--out must name a file that ends in .onnx, not {out}.")
    if out.exists() and not force:
        raise InputError(f"{out} exists. Choose another --out, or replace it with --force.")
    found, own = place(spec.text, game, seat)
    loaded = spec.load(found, own)
    model = onnx_model(loaded, player, found, own)
    files.write_bytes(out, model.SerializeToString())
    if isinstance(loaded, NoiseBall):
        say("A noise ball is exported with its mean actions alone.")
    inputs, outputs = (dict(map(_port, side)) for side in (model.graph.input, model.graph.output))
    if as_json:
        where = {"file": str(out), "game": found.name, "seat": own.name}
        print_json({"format_version": 1, **where, "inputs": inputs, "outputs": outputs})
        return
    print(f"Wrote {out}, which plays '{own.name}' in {found.name}.")
    for title, ports in (("Inputs: ", inputs), ("Outputs:", outputs)):
        print(title, ", ".join(f"{n} ({', '.join(map(str, shape))})" for n, shape in ports.items()))


def _port(port: "ValueInfoProto") -> tuple[str, list[str | int]]:
    return port.name, [size.dim_param or size.dim_value for size in port.type.tensor_type.shape.dim]
