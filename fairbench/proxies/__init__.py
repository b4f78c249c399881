"""Learned counterparts: a row as it would be in another group, with its proxies moved to match.

Each proxy in turn is modelled from the group, the fixed columns and the earlier proxies (`chances`), and carried to the
other group's distribution (`transport`). docs/proxies.md says what that assumes.
"""
