"""One server on loopback for the three clouds, with the scripted model behind them.

It is a proxy that ends each tunnel itself, so clients use the clouds' real URLs.
"""

import http.client
import json
import ssl
import threading
from contextlib import ExitStack, closing, suppress
from fnmatch import fnmatch
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from agentrun.testing.model_server import ModelServer
from clouds.aws import Aws
from clouds.entra import RESOURCE, Azure
from clouds.exchange import Refused, Request, Response, Tokens, as_json
from clouds.gcp import Gcp


class Cloud:
    def __init__(self, folder, steps):
        self.model = ModelServer(steps)
        self.tokens = Tokens()
        self.aws, self.gcp, self.azure = Aws(self), Gcp(self), Azure(self)
        self.requests = []
        #: Responses to send first, as pairs of a pattern for the host and a `Refused`.
        self.faults = []
        self.authority = trustme.CA()
        self.ca_file = str(folder / "ca.pem")
        self.authority.cert_pem.write_to_path(self.ca_file)
        self._routes = {
            "sts.*.amazonaws.com/": self.aws.sts,
            "bedrock-runtime.*.amazonaws.com/*": self.aws.runtime,
            "bedrock-mantle.*.api.aws/*": self.aws.mantle,
            "oauth2.googleapis.com/token": self.gcp.token,
            "*aiplatform.googleapis.com/*": self.gcp.vertex,
            "login.microsoftonline.com/*": self.azure.login,
            f"{RESOURCE}.services.ai.azure.com/*": self.azure.foundry,
            f"{RESOURCE}.openai.azure.com/*": self.azure.openai,
            "127.0.0.1:*/metadata/identity/oauth2/token": self.azure.managed_identity,
            "127.0.0.1:*/computeMetadata/*": self.gcp.metadata,
            "127.0.0.1:*/": self.gcp.metadata,
        }

    def __enter__(self):
        with open("/proc/net/route") as routes:
            assert not routes.readlines()[1:], "this network has more than loopback"
        self._stack = ExitStack()
        self._stack.enter_context(self.model)
        server = self._stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
        server.cloud = self
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self._stack.callback(server.shutdown)
        address = f"127.0.0.1:{server.server_port}"
        self.env = {
            **dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), self.ca_file),
            **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP"), address),
            "AZURE_POD_IDENTITY_AUTHORITY_HOST": f"http://{address}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "METADATA_SERVER_DETECTION": "none",
            "HTTPS_PROXY": f"http://{address}",
        }
        return self

    def __exit__(self, *_):
        self._stack.close()

    @property
    def calls(self):
        """The model calls that were answered."""
        return [each for each in self.requests if each.model and each.status == 200]

    def answer(self, request):
        self.requests.append(request)
        place = request.host + request.path
        routes = (route for pattern, route in self._routes.items() if fnmatch(place, pattern))
        try:
            if self.faults and fnmatch(request.host, self.faults[0][0]):
                raise self.faults.pop(0)[1]
            response = next(routes, lambda _: as_json({"message": "no such host"}, 404))(request)
        except Refused as refused:
            response = refused.response
        request.status = response.status
        return response

    def ask_model(self, request, path, body):
        headers = {k: v for k, v in request.headers.items() if k != "content-length"}
        with closing(http.client.HTTPConnection(self.model.url.removeprefix("http://"))) as model:
            model.request("POST", path, json.dumps(body), headers)
            answer = model.getresponse()
            kind = {"content-type": answer.headers["content-type"]}
            return Response(answer.status, answer.read(), kind)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.close_connection = True
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.cloud.authority.issue_cert(self.path.partition(":")[0]).configure_cert(context)
        self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        with suppress(OSError), context.wrap_socket(self.request.dup(), server_side=True) as tls:
            _Handler(tls, self.client_address, self.server)

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, headers["host"], path, query, headers, body)
        status, data, headers = self.server.cloud.answer(request)
        lines = [f"HTTP/1.1 {status} -", f"content-length: {len(data)}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        self.wfile.write("\r\n".join([*lines, "", ""]).encode() + data)

    do_GET = do_POST
