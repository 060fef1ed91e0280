"""Ways to sign in to each cloud. Each writes its files, and returns its variables."""

import json

from clouds import aws, entra


def aws_role(cli, folder="home/.aws"):
    """A profile that assumes a role with another profile's keys."""
    config = f"[profile dev]\nregion = us-west-2\nrole_arn = {aws.ROLE}\nsource_profile = base\n"
    keys = f"[base]\naws_access_key_id = {aws.KEY_ID}\naws_secret_access_key = {aws.SECRET}\n"
    return {
        "AWS_PROFILE": "dev",
        "AWS_CONFIG_FILE": str(cli.write(f"{folder}/config", config)),
        "AWS_SHARED_CREDENTIALS_FILE": str(cli.write(f"{folder}/credentials", keys)),
    }


def aws_keys(region="us-east-1"):
    keys = {"AWS_ACCESS_KEY_ID": aws.KEY_ID, "AWS_SECRET_ACCESS_KEY": aws.SECRET}
    return keys | {"AWS_REGION": region}


def service_account(cli, cloud, folder="home"):
    path = cli.write(f"{folder}/account.json", json.dumps(cloud.gcp.service_account))
    return {"GOOGLE_APPLICATION_CREDENTIALS": str(path)}


def service_principal():
    names = ("ANTHROPIC_FOUNDRY_RESOURCE", "AZURE_RESOURCE_NAME")
    return entra.PRINCIPAL | dict.fromkeys(names, entra.RESOURCE)
