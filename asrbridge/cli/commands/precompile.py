"""`asrbridge precompile`."""

import click


@click.command("precompile")
def command() -> None:
    """Compile the kernels of transcribe and align now, instead of on first use.

    Run it once after installing or upgrading. It takes about a minute, and also caches the search
    graph of the bundled model.

    \b
    Example:
      asrbridge precompile
    """
    from asrbridge.recipes.precompile import precompile

    precompile()
    click.echo("transcribe and align are ready", err=True)
