"""A report as JUnit XML: a test for each trial, and one for the gate."""

import re
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from steadrun.evals import wording
from steadrun.evals.findings import Findings, Minimum
from steadrun.evals.table import table_of

_NOT_XML = re.compile(r"[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit_of(report: Findings, minimum: Minimum) -> str:
    """A low score fails its test only if the gate fails, so that the file and the gate agree."""
    problems, seen = report.failures(minimum), Counter[str]()
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", name=report.name)
    gate = SubElement(suite, "testcase", classname=report.name, name="the gate")
    if problems:
        SubElement(gate, "failure", message="; ".join(problems))
    SubElement(gate, "system-out").text = table_of(report)
    for row in report.rows:
        seen[row.case] += 1
        name = row.case if len(report.rows) == report.cases else f"{row.case} #{seen[row.case]}"
        test = SubElement(
            suite, "testcase", classname=report.name, name=name, time=f"{row.seconds:.3f}"
        )
        short = wording.shortfalls_of(row)
        if troubles := wording.troubles_of(row):
            SubElement(test, "error", message="; ".join(troubles))
        elif short and problems:
            SubElement(test, "failure", message="; ".join(short))
        SubElement(test, "system-out").text = "\n".join([f"run {row.run_id}", *short, row.output])
    counts = {"tests": "testcase", "failures": "testcase/failure", "errors": "testcase/error"}
    suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
    indent(suites)
    text = _NOT_XML.sub("\ufffd", tostring(suites, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'
