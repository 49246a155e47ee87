#pragma once

#include <string_view>

namespace kernfuzz {

inline constexpr std::string_view kPageStyle = R"css(
:root { color-scheme: light dark; --ink: #1c2128; --soft: #59636e; --line: #d5dae0; --page: #f6f7f9;
  --card: #fff; --well: #f1f3f6; --bad: #b42318; --good: #1a7f37; --warn: #8a5a00; --key: #3d6fb4 }
@media (prefers-color-scheme: dark) { :root { --ink: #e3e8ee; --soft: #9aa5b1; --line: #363d47;
  --page: #12161c; --card: #1a2028; --well: #242b35; --bad: #ff8075; --good: #56d364;
  --warn: #e3b341; --key: #6ea3ec } }
* { box-sizing: border-box }
body { margin: 0 auto; max-width: 72rem; padding: 1.5rem 1rem 3rem; background: var(--page);
  color: var(--ink); font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0 0 .5rem; font-size: 1.45rem; line-height: 1.25; color: var(--tone) }
h2 { margin: 2rem 0 .6rem; font-size: 1.1rem }
pre, code, td.r { font: 13px/1.5 ui-monospace, "DejaVu Sans Mono", monospace }
pre { margin: 0; white-space: pre-wrap }
.failed { --tone: var(--bad) } .passed { --tone: var(--good) }
.skipped { --tone: var(--soft) } .untested { --tone: var(--warn) }
header, details, .panel { margin: .5rem 0; background: var(--card); border: 1px solid var(--line);
  border-radius: 8px }
header { padding: 1rem 1.2rem; border-left: 6px solid var(--tone) }
.soft, figcaption, dt, th, footer { color: var(--soft); font-weight: 400 }
.note, figcaption, footer { font-size: 13px }
.note { margin: .3rem 0; color: var(--soft) } footer { margin-top: 2rem }
summary { padding: .6rem .9rem; cursor: pointer }
summary b { margin-right: .5rem }
.tag { margin-right: .5rem; padding: 0 .5rem; border: 1px solid; border-radius: 1rem;
  color: var(--tone); font-size: 12px; white-space: nowrap }
.body { display: grid; gap: 1rem; grid-template-columns: minmax(0, 1fr); padding: 1rem;
  border-top: 1px solid var(--line) }
.detail { color: var(--tone); font-weight: 600 } .skipped .detail { color: var(--ink) }
.well { padding: .5rem .7rem; border-radius: 6px; background: var(--well) }
.command { user-select: all }
dl { display: grid; gap: .25rem 1rem; grid-template-columns: 4.6rem minmax(0, 1fr);
  align-items: baseline; margin: 0 }
dd { margin: 0; white-space: pre-wrap }
.figures { display: flex; flex-wrap: wrap; gap: 1rem 2.5rem }
section { max-width: 100% } h3 { margin: 0 0 .4rem; font-size: 1em }
figure { margin: 0; max-width: 100% } figcaption { margin-bottom: .3rem }
svg { display: block; max-width: 100%; height: auto }
svg text { fill: var(--soft); font: 11px system-ui, sans-serif }
.legend { display: flex; flex-wrap: wrap; gap: 0 .7rem; max-width: 21rem; margin-top: .4rem;
  color: var(--soft); font-size: 12px }
.legend i { display: inline-block; width: .75em; height: .75em; margin-right: .3em;
  background: var(--fill); outline: 1px solid var(--line) }
rect { fill: var(--fill) } .grid rect { stroke: var(--card); stroke-width: 1 }
.seen { --fill: var(--key) } .part { --fill: #a9c3e8 } .masked, .undefined { --fill: var(--line) }
.biased { --fill: #d9a441 } .empty { --fill: #f0a8a1 }
.fine { --fill: #cfe0f2 } .near { --fill: #8db3dd } .over { --fill: #f6b756 }
.far { --fill: #e2652b } .huge { --fill: #a3181b } .broken { --fill: #8b3fd1 }
.scroll { max-width: 100%; overflow-x: auto } .panel { padding: .4rem .9rem }
table { border-collapse: collapse; overflow-wrap: normal } .panel table { width: 100% }
th, td { padding: .25rem .6rem; text-align: left } th { font-size: 13px }
td { border-top: 1px solid var(--line) } .panel td:first-child { min-width: 11rem }
th:first-child, td:first-child { padding-left: 0 }
.r { text-align: right } td.r { white-space: nowrap } .wrong { color: var(--bad); font-weight: 600 }
.kinds { display: flex; flex-wrap: wrap; gap: .3rem; white-space: normal }
.kinds span { padding: 0 .5rem; border-radius: 4px; background: var(--well); font-size: 13px }
.kinds small { color: var(--soft) }
.missed { color: var(--warn); font-weight: 600 }
@media (max-width: 40rem) { body { padding: .5rem } .body { padding: .7rem }
  .body dl { grid-template-columns: minmax(0, 1fr); gap: 0 } .body dd { margin-bottom: .4rem } }
)css";

}  // namespace kernfuzz
