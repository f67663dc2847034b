"""The Usage tab: money, tokens and cache hits by day and purpose."""

from collections import Counter
from dataclasses import astuple
from datetime import datetime, timedelta

import gradio as gr

from ....agent.messaging.presenters import budget_shares, total_cost
from ....config.wording import dollars
from ..markup import button, card, empty, join, plain, render, table
from ..page import TabPage

TITLE, ORDER = "Usage", 85


def build(page: TabPage) -> None:
    def show(span: int, request: gr.Request) -> str:
        memory = page.agent(request).memory
        if not (rows := memory.usage.by_day(span)):
            return empty("No model has been called in this time.")
        today = datetime.now(memory.zone).date()
        days = {str(today - timedelta(back)): Counter() for back in reversed(range(span))}
        for row in rows:
            spent = days.setdefault(row.day, Counter())
            spent[row.purpose] += row.input_tokens + row.output_tokens
        given = sum(row.input_tokens for row in rows)
        figures = {
            "cost": total_cost(rows),
            "cost today": total_cost([row for row in rows if row.day == str(today)]),
            "model calls": f"{sum(row.calls for row in rows):,}",
            "tokens in": f"{given:,}",
            "of them from the cache": _share(sum(row.cached_tokens for row in rows), given),
            "tokens out": f"{sum(row.output_tokens for row in rows):,}",
        }
        return render(
            "usage",
            figures=figures,
            days=days,
            highest=max(spent.total() for spent in days.values()) or 1,
            purposes=sorted({row.purpose for row in rows}, key=lambda name: (name != "chat", name)),
            rows=[
                (*astuple(row)[:-1], _share(row.cached_tokens, row.input_tokens), dollars(row.cost))
                for row in sorted(rows, key=lambda row: row.day, reverse=True)
            ],
        )

    def show_budget(request: gr.Request) -> str:
        today = page.agent(request).background.budget()
        shares = zip(today.shares.values(), budget_shares(today), strict=True)
        rows = [
            (title.capitalize(), tokens, cost)
            for spent, (title, tokens, cost) in shares
            if spent.tokens or spent.images
        ]
        body = []
        if today.reached:
            body.append(plain(f"{today.reached} Work that meets it waits until midnight."))
        if rows:
            body.append(table(("Work", "Tokens", "Known cost"), rows))
        more = button("Allow more today", "more", style="primary" if today.reached else "")
        title = "Today's budget for unattended work"
        return card(title, join(body), meta=str(today), buttons=[more])

    def allow_more(request: gr.Request) -> str:
        page.agent(request).background.allow_more()
        return show_budget(request)

    page.view(show_budget, press=allow_more)
    spans = [("Week", 7), ("Month", 30), ("Quarter", 90), ("Year", 365)]
    span = gr.Radio(spans, value=30, label="Time span", container=False)
    span.input(show, span, page.view(show, [span]), show_progress="hidden")


def _share(part: int, whole: int) -> str:
    return f"{part / (whole or 1):.0%}"
