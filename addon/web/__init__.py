"""What mitmweb and saved flows show of an exchange."""

from crosswire.addon.web.annotating import annotate, follow, keeps_flows, show_stream

__all__ = ["annotate", "follow", "keeps_flows", "show_stream"]
