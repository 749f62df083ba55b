"""Numbers, with about the engines' precision of 512 bits."""

from decimal import Context, Decimal, DecimalException

from tfgate.model.values import BadValue

MAX_DIGITS = 1000
ARITHMETIC = Context(prec=154)

Number = int | Decimal


def tidy(number: Number | str) -> Number:
    """A whole number as an int, and any other with no trailing zeros."""
    if isinstance(number, int) and number.bit_length() < 3 * MAX_DIGITS:
        return number
    try:
        exact = Decimal(number)
    except DecimalException:
        exact = Decimal("NaN")
    if not exact.is_finite() or (exact and abs(exact.adjusted()) > MAX_DIGITS):
        raise BadValue(f"The number is infinite, or past the limit of {MAX_DIGITS} digits.")
    return int(exact) if exact == exact.to_integral_value() else exact.normalize(ARITHMETIC)
