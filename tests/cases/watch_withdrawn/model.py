"""Two WATCH conditions trigger together. The second's event is withdrawn if the first's runs a WATCH."""


def build(h, pc):
    soma = h.Section(name="soma")
    keep, record = [soma], {}
    for rearm in (0, 1):
        bands = h.Bands(soma(0.5))
        bands.rearm = rearm
        for start, level in [(1, 3), (2, 0), (3, 3), (4, 0), (5, 1.5)]:
            stim = h.NetStim()
            stim.start, stim.number = start + 10 * rearm, 1
            keep += [bands, stim, h.NetCon(stim, bands, 0, 0.01, level)]
        record[f"changes{rearm}"] = h.Vector().record(bands, bands._ref_changes)
        record[f"band{rearm}"] = h.Vector().record(bands, bands._ref_band)
    return {"tstop": 17.0, "stops": [11.025, 17.0], "record": record, "keep": keep}
