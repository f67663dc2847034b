"""Each format is written here by a program of its own, and read whole."""

import io
import shutil
import zipfile
from datetime import date, datetime

import docx
import openpyxl
import pillow_heif
import pptx
import pytest
from fpdf import FPDF
from helpers import missing
from PIL import Image, ImageDraw, ImageFont
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, RectangleObject
from pypdf.generic import TextStringObject as Text

from everthread.memory.reading.content import UnreadableDocument
from everthread.memory.reading.reader import read_document
from everthread.tools.images.store import normalize_image

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
STRICT = "http://purl.oclc.org/ooxml/wordprocessingml/main"
ODF = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "text", "table", "style")
)


def read(data, name="file", **options):
    return read_document(name, data, **options)


def saved(document, *arguments):
    document.save(file := io.BytesIO(), *arguments)
    return file.getvalue()


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return file.getvalue()


def word_file(runs, namespace=WORD, **parts):
    body = f'<w:document xmlns:w="{namespace}"><w:body><w:p>{runs}</w:p></w:body></w:document>'
    others = {f"word/{name}.xml": part for name, part in parts.items()}
    return zipped({"[Content_Types].xml": "<Types/>", "word/document.xml": body, **others})


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def open_document(kind, body, styles=""):
    return zipped(
        {
            "mimetype": f"application/vnd.oasis.opendocument.{kind}",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {ODF}><office:body><office:{kind}>{body}"
            f"</office:{kind}></office:body></office:document-content>",
            "styles.xml": f"<office:document-styles {ODF}>{styles}</office:document-styles>",
        }
    )


def scan(text):
    if not shutil.which("tesseract"):
        missing("Install Tesseract to test OCR.")
    image = Image.new("RGB", (1200, 500), "white")
    ImageDraw.Draw(image).text((40, 40), text, "black", ImageFont.load_default(44))
    return image


def pdf(*pages):
    file = FPDF()
    file.set_font("helvetica")
    for page in pages:
        file.add_page()
        for each in page:
            if isinstance(each, str):
                file.multi_cell(0, text=each, new_x="LMARGIN")
            else:
                file.image(each, w=180)
    return bytes(file.output())


@pytest.mark.parametrize("namespace", [WORD, STRICT])
def test_word_keeps_numbers_apart_as_they_were_written(namespace):
    raised = '<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>2</w:t></w:r>'
    runs = run("Stay 3") + "<w:r><w:noBreakHyphen/></w:r>" + run("5 nights on 10") + raised
    assert read(word_file(runs, namespace)).text == "Stay 3‑5 nights on 10^2"


def test_word_keeps_symbols_and_characters_that_have_a_reading():
    micro = '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>'
    ruby = f"<w:rt>{run('きょう')}</w:rt><w:rubyBase>{run('京')}</w:rubyBase>"
    file = word_file(f"{run('50 ')}{micro}{run('g ')}<w:r><w:ruby>{ruby}</w:ruby></w:r>")
    assert read(file).text.casefold() == "50 μg 京"


def test_a_deletion_in_rtf_is_struck_out():
    assert read(rb"{\rtf1 Rent: {\deleted 800}{\revised 900}}").text == "Rent: ~~800~~900"


def test_word_gives_its_tracked_changes_as_accepted_and_counts_the_deletions():
    gone = '<w:del w:id="1"><w:r><w:delText>800</w:delText></w:r></w:del>'
    content = read(word_file(f'{run("Rent: ")}{gone}<w:ins w:id="2">{run("900")}</w:ins>'))
    assert (content.text, content.omissions) == ("Rent: 900", "deletions under tracked changes (1)")


def test_word_gives_footnotes_text_boxes_and_the_choices_of_a_form():
    box = f"<w:r><w:pict><w:txbxContent><w:p>{run('Gate 7')}</w:p></w:txbxContent></w:pict></w:r>"
    choices = '<w:result w:val="1"/><w:listEntry w:val="fish"/><w:listEntry w:val="tofu"/>'
    form = (
        f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData><w:ddList>{choices}</w:ddList></w:ffData>'
        '</w:fldChar></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )
    note = f'<w:footnote w:id="2"><w:p>{run("No nuts")}</w:p></w:footnote>'
    runs = f'{run("Meal: ")}{form}<w:r><w:footnoteReference w:id="2"/></w:r>{box}'
    file = word_file(runs, footnotes=f'<w:footnotes xmlns:w="{WORD}">{note}</w:footnotes>')
    assert read(file).text.split("\n\n") == ["Meal: tofu[1]", "Gate 7", "[1] No nuts"]


def test_word_gives_tables_headers_and_comments_and_counts_pictures():
    file = docx.Document()
    paragraph = file.add_paragraph("Call ")
    paragraph.add_run("V").bold = True
    file.add_comment(paragraph.add_run("era"), "She moved")
    for cell, text in zip(file.add_table(1, 2).rows[0].cells, ("Rent", "900"), strict=True):
        cell.text = text
    file.add_picture(io.BytesIO(saved(Image.new("RGB", (9, 9)), "PNG")))
    file.sections[0].header.paragraphs[0].text = "Case 12"
    file.sections[0].footer.paragraphs[0].text = "Draft"
    content = read(saved(file))
    assert content.text.split("\n\n") == [
        *("Call Vera", "Rent | 900", "Header: Case 12", "Footer: Draft", "Comment: She moved")
    ]
    assert content.left_out == {"pictures": 1}


def test_odt_gives_its_header_and_comments():
    comment = "<office:annotation><text:p>Ask Bo</text:p></office:annotation>"
    header = "<style:header><text:p>Case 12</text:p></style:header>"
    file = open_document("text", f"<text:p>Café{comment} at six</text:p>", header)
    assert read(file).text == "Café at six\n\nHeader: Case 12\n\nComment: Ask Bo"


def test_rtf_is_decoded_with_its_header():
    file = rb"{\rtf1\ansi{\fonttbl\f0 Arial;}{\header Case 12\par}\f0 Caf\'e9, 3\_5 \u1071?\par}"
    assert read(file).text.replace("‑", "-") == "Case 12\n\nCafé, 3-5 Я"


def test_a_comment_in_rtf_stays_out_of_its_sentence_and_a_cut_is_counted():
    content = read(rb"{\rtf1\ansi Meet{\*\annotation Ask Bo} at six\par and th")
    assert content.text == "Meet[1] at six\n\nand th\n\n[1] Ask Bo"
    assert content.left_out == {"an end that is cut off": 1}


def test_slides_come_with_their_notes():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Budget"
    slide.notes_slide.notes_text_frame.text = "Mention the roof"
    assert read(saved(deck)).text == "Budget\n\nMention the roof"


def test_a_book_is_read_in_its_order_unless_it_is_locked():
    item = '<item id="{0}" href="{0}.xhtml" media-type="application/xhtml+xml"/>'
    items = item.format("a") + item.format("b")
    book = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": '<container><rootfiles><rootfile full-path="book.opf"/>'
        "</rootfiles></container>",
        "book.opf": f"<package><manifest>{items}</manifest>"
        '<spine><itemref idref="b"/><itemref idref="a"/></spine></package>',
        "a.xhtml": "<html><body><p>The end</p></body></html>",
        "b.xhtml": "<html><body><p><i>O</i>nce</p></body></html>",
    }
    assert read(zipped(book)).text == "Once\n\nThe end"
    with pytest.raises(UnreadableDocument, match="encrypted"):
        read(zipped(book | {"META-INF/encryption.xml": '<CipherReference URI="a.xhtml"/>'}))


def test_a_word_split_at_a_lines_end_is_whole_and_a_true_hyphen_stays():
    lines = "Take amoxi-\ncillin for 3-\n5 days, says Dr Miller-\nSmith. A check-up, a check-\nup."
    text = read(pdf([lines])).text.replace("-\n", "-")
    assert text == "Take amoxicillin for 3-5 days, says Dr Miller-Smith. A check-up, a check-up."


def test_a_pdf_gives_the_values_of_its_form():
    def field(**keys):
        keys |= {"Subtype": NameObject("/Widget"), "Rect": RectangleObject((150, 795, 300, 820))}
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in keys.items()})

    form, button = PdfWriter(io.BytesIO(pdf(["Policy number:"]))), NameObject("/Btn")
    form.pages[0][NameObject("/Annots")] = ArrayObject(
        [
            field(FT=NameObject("/Tx"), T=Text("f1"), V=Text("ZX-4471")),
            field(FT=button, T=Text("c1"), TU=Text("Smoker"), V=NameObject("/Yes")),
            field(FT=button, T=Text("c2"), V=NameObject("/Off")),
        ]
    )
    form.write(file := io.BytesIO())
    assert read(file.getvalue()).text.endswith("Policy number [f1]: ZX-4471\nSmoker: Yes")


@pytest.mark.slow
def test_scans_are_read_among_typed_pages_and_beside_typed_text():
    file = pdf(
        ["The cover letter"],
        [scan("The boiler code is 9931")],
        ["See the receipt below", scan("Paid 480 euros in cash")],
        [Image.new("RGB", (600, 600), "gray")],
    )
    content = read(file)
    assert [page.text for page in content.pages] == [
        "The cover letter",
        "The boiler code is 9931",
        "See the receipt below\n\nPaid 480 euros in cash",
        "",
    ]
    assert content.left_out == {"pages in which OCR found no text": 1}


@pytest.mark.slow
@pytest.mark.parametrize("angle", [90, 180, 270])
def test_a_scan_is_read_whichever_way_it_lay(angle):
    page = scan("The boiler code is 9931").rotate(angle, expand=True)
    assert read(saved(page, "PNG")).text == "The boiler code is 9931"


def test_a_scan_that_ocr_cannot_take_is_counted_with_the_cause():
    content = read(pdf(["The cover letter"], [scan("Code 9931")]), ocr_languages="eng+xyz")
    assert content.text == "The cover letter"
    assert content.left_out == {"a page that needs Tesseract's data for xyz": 1}


def test_a_heic_photo_is_read_and_can_be_shown_to_a_model():
    photo = saved(pillow_heif.from_pillow(scan("Parking level 4").crop((0, 0, 480, 128))))
    assert read(photo).text == "Parking level 4"
    assert normalize_image(photo).suffix == ".jpg"


def test_html_reads_as_a_browser_shows_it():
    page = (
        "<!doctype html><meta charset=windows-1252><title>Flat</title><style>p{}</style>"
        "<p>Rent: 1<span>,</span>250 € for the café. Call <b>V</b>era, <s>not</s> now.</p>"
        '<table><tr><td>10<sup>2</sup><td><a href="https://example.org/a">map</a></table><img>'
    )
    content = read(page.encode("cp1252"))
    assert content.text.split("\n\n") == [
        "Flat",
        "Rent: 1,250 € for the café. Call Vera, ~~not~~ now.",
        "10^2 | map (https://example.org/a)",
    ]
    assert content.left_out == {"pictures": 1}


def test_html_with_tags_left_open_loses_nothing():
    assert read(b"<html>" + b"<font>a " * 300 + b"</body></html>the end").text.endswith("the end")


ROWS = [["date", "shop", "amount"], ["2026-10-01", "Café Müller, Köln", "4,50"]]
ROWS += [["2026-10-02", "Bäckerei", "1.200,00"]]


def csv_text(delimiter, end="\n"):
    quoted = [[f'"{x}"' if delimiter in x else x for x in row] for row in ROWS]
    return end.join(delimiter.join(row) for row in quoted) + end


@pytest.mark.parametrize(
    "data",
    [
        csv_text(",").encode(),
        csv_text(";", "\r\n").encode("cp1252"),
        csv_text(";", "\r").encode("utf-8-sig"),
        csv_text("\t", "\r\n").encode("utf-16"),
        csv_text("|", "\n\n").encode(),
        csv_text(",").replace("shop", "sh\0op").encode(),
        ("sep=;\n" + csv_text(";")).encode(),
        ("My account;;\n;;\n" + csv_text(";", ";\n")).encode(),
    ],
)
def test_csv_is_the_same_table_however_it_was_saved(data):
    content = read(data, "bank.csv")
    assert [table.rows for table in content.tables] == [ROWS]
    assert content.text.endswith("date: 2026-10-02; shop: Bäckerei; amount: 1.200,00")


def test_a_quote_left_open_takes_no_later_row_into_its_cell():
    rows = read(b'item,size\nnail,"5 inch\nbolt,2\n', "a.csv").tables[0].rows
    assert rows[1:] == [["nail", "5 inch"], ["bolt", "2"]]


def test_a_table_is_told_by_content_and_prose_is_not_taken_for_one():
    assert read(csv_text("\t").encode("utf-16"), "export.txt").tables[0].rows == ROWS
    assert read(b"Dear Bo, hello\nI came, I saw\nYours, Al\n").tables == []


def test_a_workbook_gives_every_sheet_with_its_dates_and_comments():
    book = openpyxl.Workbook()
    book.active.title = "Costs"
    for row in [["Spending"], [], ["day", "item", "cost"], [date(2026, 3, 5), "007", 0.1 + 0.2]]:
        book.active.append(row)
    book.active.append([datetime.fromisoformat("2026-03-06T14:30"), "=B4", 1200])
    book.active["A1"].comment = openpyxl.comments.Comment("Ask Bo", "Al")
    book.create_sheet("Empty")
    book.create_sheet("Codes").append(["gate", 9931])
    content = read(saved(book))
    assert {table.name: table.rows[-2:] for table in content.tables} == {
        "Costs": [["2026-03-05", "007", "0.3"], ["2026-03-06 14:30:00", "", "1200"]],
        "Codes": [["gate", "9931"]],
    }
    assert content.text.startswith("Sheet: Costs\n\nSpending\n\nday | item | cost\n\nday: 2026")
    assert content.text.endswith("Comment: Ask Bo")
    assert content.left_out == {"formulas saved without a value": 1}


def test_the_address_behind_a_cell_is_kept():
    book = openpyxl.Workbook()
    book.active["A1"] = "Hotel"
    book.active["A1"].hyperlink = "https://example.com/?a=1&b=2"
    link = (
        '<text:a xmlns:x="http://www.w3.org/1999/xlink" x:href="https://example.com/?a=1&amp;b=2">'
    )
    label = f"<text:p>{link}Hotel</text:a></text:p>"
    cell = f'<table:table-cell office:value-type="string">{label}</table:table-cell>'
    sheet = f'<table:table table:name="A"><table:table-row>{cell}</table:table-row></table:table>'
    for data in (saved(book), open_document("spreadsheet", sheet)):
        assert read(data).text.endswith("Hotel\n\nLink: https://example.com/?a=1&b=2")


def test_a_damaged_sheet_is_named_and_the_others_are_read():
    book = openpyxl.Workbook()
    book.active.append(["lost", 1])
    book.create_sheet("Codes").append(["gate", 9931])
    whole = zipfile.ZipFile(io.BytesIO(saved(book)))
    parts = {name: whole.read(name) for name in whole.namelist()}
    parts["xl/worksheets/sheet1.xml"] = parts["xl/worksheets/sheet1.xml"].partition(b"</row>")[0]
    content = read(zipped(parts))
    assert [table.rows for table in content.tables] == [[["gate", "9931"]]]
    assert content.omissions == "the sheet “Sheet”, which is damaged"


def test_a_formula_gives_its_saved_value():
    cell = '<table:table-cell table:formula="of:=6*7" office:value-type="float" office:value="42"/>'
    sheet = f'<table:table table:name="Sum"><table:table-row>{cell}</table:table-row></table:table>'
    assert read(open_document("spreadsheet", sheet)).tables[0].rows == [["42"]]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Встреча с Анной в пятницу", "cp1251"), ("“Café” at six, 5 €", "cp1252")],
)
def test_text_in_an_old_encoding_is_read(text, encoding):
    assert read(text.encode(encoding)).text == text


def test_one_bad_byte_spoils_one_character_and_is_counted():
    content = read("Привет, Анна".encode()[:-1])
    assert (content.text, content.left_out) == ("Привет, Анн\ufffd", {"damaged characters": 1})


def far_cell(place):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active[place] = "x"
    return saved(book)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a", lambda: word_file(" " * 200_000_001), "unpacks to more than 200 MB"),
        ("a", lambda: zipped(dict.fromkeys(map(str, range(50_001)), "")), "more than 50,000 parts"),
        ("a", lambda: far_cell("XFD1048576"), "more than 5,000,000 cells"),
        ("a", lambda: far_cell("CA1048576"), "more than 1.5 GB of memory"),
        ("a.csv", lambda: b"," * 9_000 + b"x\n" + b"x\n" * 9_000, "more than 5,000,000 cells"),
        ("a", lambda: b"word " * 4_000_001, "more than 20,000,000 characters"),
        ("a", lambda: b"<html>" + b"<div>" * 5_000 + b"x", "nested too deeply"),
        ("a", lambda: saved(Image.new("1", (9_000, 9_000)), "PNG"), "60 million pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_document_past_a_limit_is_refused_and_the_next_is_read(name, make, cause):
    with pytest.raises(UnreadableDocument, match=cause):
        read(make(), name)
    assert read(word_file(run("Fine"))).text == "Fine"


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        ("My mother-in-\nlaw is here", "My mother-in-law is here"),
        ("A well-\nknown, self-\nemployed cook", "A well-known, self-employed cook"),
        ("We are to-\ngether in the apart-\nment", "We are together in the apartment"),
        ("Eine gute Hand-\nlung wird belohnt", "Eine gute Handlung wird belohnt"),
    ],
)
def test_a_compound_that_stands_once_keeps_its_hyphen_at_a_lines_end(lines, text):
    assert read(pdf([lines])).text == text


def changed(data, changes):
    with zipfile.ZipFile(io.BytesIO(data)) as package:
        parts = {name: package.read(name) for name in package.namelist()} | changes
    return zipped({name: part for name, part in parts.items() if part is not None})


@pytest.mark.parametrize(("part", "cause"), [("<p:sld", "damaged"), (None, "missing")])
def test_a_slide_that_cannot_be_read_is_named(part, cause):
    deck = pptx.Presentation()
    for title in ("Budget", "Roof"):
        deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = title
    assert read(saved(deck)).faults == []
    content = read(changed(saved(deck), {"ppt/slides/slide1.xml": part}))
    assert (content.text, content.faults) == ("Roof", [f"ppt/slides/slide1.xml, which is {cause}"])


def test_a_chapter_in_loose_html_is_read_and_a_lost_one_is_named():
    item = '<item id="{0}" href="{0}%20.xhtml" media-type="application/xhtml+xml"/>'
    spine = "".join(f'<itemref idref="{name}"/>' for name in "abc")
    book = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": '<container><rootfiles><rootfile full-path="in/book.opf"/>'
        "</rootfiles></container>",
        "in/book.opf": f"<package><manifest>{''.join(map(item.format, 'abc'))}</manifest>"
        f"<spine>{spine}</spine></package>",
        "in/a .xhtml": "<html><head><title/></head><body><p>Salt & <b>pepper</p></body></html>",
        "in/c .xhtml": "",
    }
    content = read(zipped(book))
    assert content.text == "Salt & pepper"
    assert content.faults == ["in/b .xhtml, which is missing", "in/c .xhtml, which is damaged"]


def test_a_damaged_header_is_named_and_the_body_is_read():
    content = read(word_file(run("Rent"), header1='<w:hdr xmlns:w="'))
    assert (content.text, content.faults) == ("Rent", ["word/header1.xml, which is damaged"])


@pytest.mark.parametrize(
    "lines",
    [
        "BEGIN:VCALENDAR|BEGIN:VEVENT|DTSTART:20260315T100000Z|SUMMARY:{}|END:VEVENT|END:VCALENDAR",
        "BEGIN:VCARD|VERSION:3.0|FN:{}|END:VCARD",
    ],
)
def test_a_line_folded_inside_a_character_is_whole(lines):
    data = lines.replace("|", "\r\n").format("Müller, Köln").encode()
    assert read(data.replace("ü".encode(), b"\xc3\r\n \xbc")).text == read(data).text
