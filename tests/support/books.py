"""Small EPUB files."""

from zipfile import ZIP_DEFLATED, ZipFile

CONTAINER = """<?xml version="1.0"?>
<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container">
<rootfiles><rootfile full-path="OPS/book.opf"/></rootfiles></container>"""
PACKAGE = """<package xmlns="http://www.idpf.org/2007/opf" xmlns:opf="http://www.idpf.org/2007/opf">
<metadata xmlns:dc="http://purl.org/dc/elements/1.1/">
<dc:title>Salt &amp; Smoke</dc:title><dc:creator>Anonymous</dc:creator>
<dc:creator opf:role="ill">The illustrator</dc:creator></metadata>
<manifest>{items}</manifest><spine>{spine}</spine></package>"""


def page(body):
    return f"""<?xml version="1.0" encoding="utf-8"?><!DOCTYPE html>
<html xmlns="http://www.w3.org/1999/xhtml" xmlns:epub="http://www.idpf.org/2007/ops">
<head><title>Unspoken</title><style>p {{ margin: 0 }}</style></head><body>{body}</body></html>"""


def make_epub(path, bodies, *, nav=None, ncx=None, asides=(), extra=None):
    """`bodies` are by file name in reading order, which is not that of the manifest or archive."""
    files = {f"OPS/text/{name}": page(body) for name, body in reversed(bodies.items())}
    items = [
        f'<item id="{name}" href="text/{name.replace(" ", "%20")}"/>' for name in reversed(bodies)
    ]
    spine = [f'<itemref idref="{n}" linear="{"no" if n in asides else "yes"}"/>' for n in bodies]
    if nav:
        items.append('<item id="nav" href="toc/nav.xhtml" properties="nav"/>')
        files["OPS/toc/nav.xhtml"] = page(f'<nav epub:type="toc"><ol>{nav}</ol></nav>')
    if ncx:
        items.append('<item id="ncx" href="toc.ncx" media-type="application/x-dtbncx+xml"/>')
        space = "http://www.daisy.org/z3986/2005/ncx/"
        files["OPS/toc.ncx"] = f'<ncx xmlns="{space}"><navMap>{ncx}</navMap></ncx>'
    files["OPS/book.opf"] = PACKAGE.format(items="".join(items), spine="".join(spine))
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, text in (files | {"META-INF/container.xml": CONTAINER} | (extra or {})).items():
            if text is not None:
                archive.writestr(name, text)
    return path
