"""What a page's file holds, read without a browser."""

import base64
import gzip
import json
import re


def all_data(page):
    """The file's text, with its compressed columns unpacked."""
    text = page.read_text()
    columns = json.loads(re.search('id="data">(.*?)</script>', text)[1])
    packed = [it for it in columns.values() if isinstance(it, str)]
    return text + "".join(gzip.decompress(base64.b64decode(it)).decode() for it in packed)
