# SHIM
from softcount.models.network import entries, fit
from softcount.models.network.entries import all_entries as all_entries
from softcount.models.network.entries import for_representatives as for_representatives
from softcount.models.network.entries import node_entries as node_entries
from softcount.models.network.fit import NetworkFit as NetworkFit

restated = entries.transferred
setting_weights = fit.NetworkFit.setting_weights
unseen_settings = fit.NetworkFit.unseen_settings
