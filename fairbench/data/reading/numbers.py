"""Numbers as people write them: decimal commas, thousands marks, currencies, percentages, accountants' negatives."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairbench.data.reading.context import some
from fairbench.data.reading.distinct import FULL_WIDTH, Cells, Parsed, matches, parts, translated
from fairbench.errors import InputError

_EXPONENT = r"(?:[eE][+-]?\d+)?"
PLAIN = rf"[+-]?(?:(?:\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity))"
CURRENCY = (
    r"(?:US|AU|CA|NZ|HK|[RACS])?\$|[€£¥₹₽₩₺₪₫₴₦฿￥円元]|zł|Kč|kr\.?|Rs\.?|руб\.?"
    r"|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|RUB|ZAR"
)
_DRESSED = (
    rf"(?P<open>[(+-]?) *(?P<before>{CURRENCY})? *(?P<sign>[(+-]?) *(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?{_EXPONENT})"
    rf" *(?P<close>\)?) *(?P<after>%|{CURRENCY})? *(?P<end>[)-]?)"
)
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_SIMILAR = FULL_WIDTH | str.maketrans("−–\xa0\u202f\u2009’", "--   '") | {ord("∞"): "inf"}
_POINT_CURRENCIES = {"$", "US$", "£", "¥", "₹"}  # whose users write a comma only between thousands
_GROUPED = r"[1-9]\d{0,2}(?:(?: \d{3})+|(?:'\d{3})+)"
_GRAMMARS = {
    ".": rf"{PLAIN}|-?(?:{_GROUPED}|[1-9]\d{{0,2}}(?:,\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})(?:\.\d+)?{_EXPONENT}",
    ",": rf"[+-]?(?:(?:(?:\d+|{_GROUPED}|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(?:,\d+)?|,\d+){_EXPONENT}|(?i:inf|infinity))",
}


class Numbers(Parsed):
    """The conventions are the decimal marks."""

    noun, option, title, style = "number", "decimal", "decimal mark", ".10g"

    def __init__(self, cells: Cells) -> None:
        text = translated(cells.values, _SIMILAR)
        self.units = text.iloc[:0]  # the currency or percent sign of each value that has one
        if len(found := parts(text[~matches(text, PLAIN) & ~cells.native], _DRESSED)):
            signs = (found["open"] + found["sign"] + found["close"] + found["end"]).map(_SIGNS).astype("str")
            # Shifting the exponent gives exactly the float that 0.07 does; dividing 7.0 by 100 need not.
            shift = found["after"].where(found["after"] == "%", "").str.replace("%", "e-2")
            text = (signs + found["digits"] + shift).combine_first(text)
            self.units = (found["before"] + found["after"]).replace("", None).dropna()
        point, comma = _read(text, ".", ","), _read(text, ",", ".")
        super().__init__(cells, pd.DataFrame({".": point, ",": comma.mask(cells.native, point)}))

    def assume(self, doubtful: pd.Series) -> str | None:
        cells, units = self.cells, self.units.reindex(doubtful.index)[doubtful]
        separator = cells.context.detected.get("separator")
        if not cells.values[doubtful].str.contains(",").any():
            if separator == "," or (not self.shown and separator != ";"):
                # Money seldom has three decimals, and 52.340 € is how many write fifty-two thousand.
                is_money = cells.context.edition > 2 and not units.dropna().isin({*_POINT_CURRENCIES, "USD", "%"}).all()
                return None if is_money else "."
        elif not self.shown and (separator == "," or units.isin(_POINT_CURRENCIES).all()):
            cells.context.tell(
                f"{cells.first(doubtful)} and its like were read with a thousands comma; "
                "pass --decimal , if it is a decimal comma."
            )
            return "."
        return super().assume(doubtful)

    def settle(self) -> pd.Series:
        values = super().settle()
        if self.units.empty:
            return values
        cells, units = self.cells, self.units.replace({"USD": "$", "US$": "$", "EUR": "€", "GBP": "£"})
        remedy = "Give the column one unit, or pass it to --categorical or --drop."
        if (other := units != units.iloc[0]).any():
            raise InputError(f"{cells.first(other)} is in a column that mixes {some(units)}. {remedy}")
        if units.iloc[0] != "%":
            cells.tell(f"was read as numbers, without the {some(self.units)}.")
        elif (bare := ((values != 0) & ~cells.native).drop(units.index)).any():
            raise InputError(f"{cells.first(bare)} has no percent sign, and other cells there do. {remedy}")
        else:
            cells.tell("holds percentages, read as fractions: 50% is 0.5.")
        return values


def _read(text: pd.Series, mark: str, thousands: str) -> pd.Series:
    valid = text[matches(text, _GRAMMARS[mark])]
    plain = pa.array(valid.array)
    for old, new in ((thousands, ""), (" ", ""), ("'", ""), (",", ".")):
        plain = pc.replace_substring(plain, old, new)
    # Arrow gives the nearest float, which `to_numeric` may miss by one.
    return pd.Series(np.array(plain.cast(pa.float64())), valid.index).reindex(text.index)
