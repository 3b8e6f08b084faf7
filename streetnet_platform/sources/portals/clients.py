"""The client for each kind of portal."""

from streetnet_platform.settings.cities import NetworkSettings, PortalSettings
from streetnet_platform.sources.portals.arcgis import ArcGis
from streetnet_platform.sources.portals.portal import Portal
from streetnet_platform.sources.portals.socrata import Socrata


def open_portal(settings: PortalSettings, network: NetworkSettings) -> Portal:
    return (ArcGis if settings.kind == "arcgis" else Socrata)(settings, network)
