format: jb-book
root: index
parts:
  - caption: DTMNet
    chapters:
      - file: chapters/01-example
      - file: chapters/02-moments
      - file: chapters/03-focus-measure
      - file: chapters/04-network
      - file: chapters/05-training
      - file: chapters/05a-build-dtmnet
      - file: chapters/06-order
      - file: chapters/07-comparisons
      - file: chapters/08-table-2
      - file: chapters/09-cost
      - file: chapters/10-ablation
  - caption: Depth from focus
    chapters:
      - file: chapters/11-depth-from-focus
      - file: chapters/12-focus-volume
      - file: chapters/12a-build-a-volume
      - file: chapters/13-depth-training
      - file: chapters/14-depth-pictures
      - file: chapters/15-depth-tables
      - file: chapters/16-depth-studies
  - caption: Beyond the papers
    chapters:
      - file: chapters/17-verdicts
      - file: chapters/18-dtmstack
      - file: chapters/19-more-sources
      - file: chapters/20-scores
      - file: chapters/21-since
      - file: benchmarks
  - caption: Using the library
    chapters:
      - file: demo
      - file: chapters/22-your-photographs
      - file: chapters/23-your-depth
      - file: chapters/23a-microscopes
      - file: chapters/24-your-method
      - file: training
      - file: reference
      - file: api
  - caption: Reproducing
    chapters:
      - file: reproducing
      - file: data
      - file: bibliography
