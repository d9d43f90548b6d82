"""The prepfold command for a stored candidate. The store does not keep all that it needs, so the file is read again."""

from sifter.base.errors import BadCandidate
from sifter.formats import pfd, prepfold
from sifter.formats.files import Reader
from sifter.formats.readers import PFD, PHCX, PSRFITS, format_by_name
from sifter.review.spin import or_nan
from sifter.sources.refolding import Refined, Refold, prepfold_command
from sifter.store.candidates import Stored

_OTHER_FORMATS = {
    PSRFITS: "It is a PSRFITS archive, which prepfold did not make.",
    PHCX: "A .phcx file does not name the data that was folded.",
}
_GONE = "Its file has moved or changed, and only the file says how the data was folded."


def refold(candidate: Stored, name: str, trusts_position: bool) -> Refold:
    """The new fold's name begins with `name`."""
    if candidate.period_s is None:
        return Refold(None, "It is a row of a feature table, with no period.")
    try:
        identity, kind, data = Reader().load(candidate.path)
    except BadCandidate:
        return Refold(None, _OTHER_FORMATS.get(format_by_name(candidate.path), _GONE))
    if kind is not PFD:
        return Refold(None, _OTHER_FORMATS[kind])
    if identity != candidate.id:
        return Refold(None, _GONE)
    fold = pfd.parse(data)
    values = candidate.period_derivative, candidate.jerk_m_s3, candidate.dm
    refined = Refined(candidate.period_s, *map(or_nan, values))
    # Refining starts from the steady header. A candidate of the first release was not refined, and has the file's own.
    aligned = prepfold.align(fold)
    filed = aligned.header if candidate.period_multiple is None else aligned.steady_header
    return prepfold_command(fold, candidate.path, filed, refined, name, trusts_position)
