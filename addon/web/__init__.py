"""What mitmweb and saved flows show of an exchange."""

from crosswire.addon.web.record import annotate, keeps_flows

__all__ = ["annotate", "keeps_flows"]
