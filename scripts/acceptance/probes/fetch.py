"""Prints the HTTP status for each argument, `proxy=URL` or `direct=URL`. 0 is no answer."""

import http.client
import os
import sys
from urllib.parse import urlsplit

for asked in sys.argv[1:]:
    way, _, url = asked.partition("=")
    peer, target = (os.environ["HTTP_PROXY"], url) if way == "proxy" else (url, "/")
    connection = http.client.HTTPConnection(urlsplit(peer).netloc, timeout=30)
    try:
        connection.request("GET", target)
        print(connection.getresponse().status)
    except (OSError, http.client.HTTPException):
        print(0)
