"""Writes made-up customers of a phone company to the working directory.

customers.csv is for training, later.csv for scoring the model, and new.csv lacks the answer.
"""

import csv
import math
import random

RISK_OF_PLAN = {"basic": 0.8, "family": -0.6, "business": -1.2}

chance = random.Random(1)


def customer(number: int) -> dict[str, object]:
    plan = chance.choice(list(RISK_OF_PLAN))
    months = chance.randint(1, 72)
    calls = int(chance.expovariate(0.6))
    bill = round(chance.lognormvariate(3.5, 0.8), 2)
    risk = RISK_OF_PLAN[plan] - 0.05 * months + 0.6 * calls + math.log(bill) - 5.8
    return {
        "customer_id": f"C{number:05}",
        "age": chance.randint(18, 80) if chance.random() < 0.95 else "",
        "plan": plan,
        "region": chance.choice(["north", "south", "east", "west"]),
        "months": months,
        "bill": bill,
        "support_calls": calls,
        "currency": "EUR",
        "churned": "yes" if chance.random() < 1 / (1 + math.exp(-risk)) else "no",
    }


def write(name: str, numbers: range, has_answer: bool) -> None:
    rows = [customer(number) for number in numbers]
    names = [name for name in rows[0] if has_answer or name != "churned"]
    with open(name, "w", newline="") as file:
        writer = csv.DictWriter(file, names, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


write("customers.csv", range(3000), has_answer=True)
write("later.csv", range(3000, 4000), has_answer=True)
write("new.csv", range(4000, 4100), has_answer=False)
