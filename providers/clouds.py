"""Where Azure, Bedrock and Vertex serve a model, from the variables that their own SDKs read."""

import os
import re
from importlib.util import find_spec

from steadrun.errors import SetupError
from steadrun.providers.vendors import VENDORS, Api
from steadrun.settings import Settings

REGION, PROJECT = "region", "project"


def cloud_of(
    name: str, api: Api, url: str, has_credential: bool, settings: Settings
) -> tuple[str, dict[str, str]]:
    """Return the base URL, and the cloud's variables with the region and the project."""
    found = settings.variables(VENDORS[name].cloud_variables)
    if name == "azure":
        if not url:
            raise SetupError("azure: needs AZURE_OPENAI_ENDPOINT, as https://NAME.openai.azure.com")
        if not (has_credential or "AZURE_OPENAI_AD_TOKEN" in found):
            _require("azure.identity", "azure: needs AZURE_OPENAI_API_KEY, or for Entra ID", name)
        # The portal shows a deployment's whole URL, and people paste that.
        root = re.sub(r"/openai(/[^?]*)?(?=\?|$)", "", url)
        return root, {REGION: "", **found}
    if name == "bedrock":
        _require("boto3", "bedrock: needs", name)
        region = found.get("AWS_REGION") or found.get("AWS_DEFAULT_REGION") or _aws_region(found)
        url = url or settings.variable("ANTHROPIC_BEDROCK_BASE_URL")
        url = url or settings.variable("AWS_BEDROCK_BASE_URL").removesuffix("/openai/v1")
        return url or f"https://bedrock-runtime.{region}.amazonaws.com", {REGION: region, **found}
    places = [("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")]
    places.insert(api != "anthropic", ("ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION"))
    project, region = (
        next(filter(None, map(found.get, it)), "") for it in zip(*places, strict=True)
    )
    if not project:
        raise SetupError("vertex: needs GOOGLE_CLOUD_PROJECT")
    if api == "anthropic":
        url = found.get("ANTHROPIC_VERTEX_BASE_URL", "").rstrip("/").removesuffix("/v1") or url
    region = region or "global"
    return url or _vertex_url(region), {REGION: region, PROJECT: project, **found}


def _vertex_url(region: str) -> str:
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com"


def _aws_region(found: dict[str, str]) -> str:
    import boto3
    from botocore.exceptions import BotoCoreError

    try:
        region = boto3.Session(profile_name=found.get("AWS_PROFILE")).region_name
    except BotoCoreError as error:
        raise SetupError(f"bedrock: {error}") from None
    if not region:
        config = os.environ.get("AWS_CONFIG_FILE", "~/.aws/config")
        raise SetupError(f"bedrock: needs AWS_REGION, or a region in {config}")
    return str(region)


def _require(module: str, need: str, extra: str) -> None:
    if not (find_spec(module.partition(".")[0]) and find_spec(module)):
        raise SetupError(f"{need} an extra: pip install 'steadrun[{extra}]'")
