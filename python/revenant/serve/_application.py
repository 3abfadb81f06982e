"""The application of Ray Serve."""

from collections.abc import Mapping
from typing import Any

from revenant._error import Error, expect
from revenant.serve._engine import Engine
from revenant.serve._extra import require
from revenant.serve._replica import digest_of
from revenant.serve._settings import Settings, token_from
from revenant.serve._shipping import packed


def application(args: Mapping[str, Any]) -> Any:
    """A Ray Serve application that holds live streams of one model. A config file imports it by this name.

    Args:
        args: `model`, which is a path or a `Program`, and any of the settings in the manual's page on serving.

    Raises:
        Error: The model cannot be served. That is found here, before any replica starts.
    """
    return bound(args)


def bound(args: Mapping[str, Any], **deployment_options: Any) -> Any:
    expect("args", args, Mapping, "a dict of settings")
    if "model" not in args:
        raise Error("args: expected a 'model', with the path of its file")
    settings = Settings.of({name: value for name, value in args.items() if name not in ("model", "token")})
    token = token_from(args.get("token"))
    model_file = packed(args["model"])
    # This machine may lack the replicas' GPU.
    Engine(model_file, Settings.of({**vars(settings), "options": {**settings.options, "device": "cpu"}}))
    require("ray.serve")
    deployment = require("revenant.serve._deployment").Deployment
    return deployment.options(**deployment_options).bind(model_file, settings, digest_of(token))
