// Files of each format, as records.

#include <fmt/format.h>
#include <google/protobuf/text_format.h>
#include <sys/stat.h>

#include <thread>

#include "gserver/dataproviders/formats/cell_values.h"
#include "gserver/dataproviders/formats/images.h"
#include "gserver/dataproviders/formats/records.h"
#include "proto/data_config.pb.h"
#include "unittest/support.h"
#include "utils/files.h"

namespace paddle::test {
namespace {

using namespace std::string_literals;
using Names = std::vector<std::string>;

std::string describe(const RecordBlock& block, const Cell& cell) {
  if (cell.kind == CellKind::Text) return std::string(cell.text);
  if (cell.kind == CellKind::List) return fmt::format("[{}]", fmt::join(block.itemsOf(cell), " "));
  if (cell.kind == CellKind::Array)
    return fmt::format("<{}>", fmt::join(block.valuesOf(cell), " "));
  Names features;
  for (const auto& [space, name, value] : block.featuresOf(cell)) {
    features.push_back(fmt::format("{}{}{}={}", space, space.empty() ? "" : "^", name, value));
  }
  return fmt::format("{{{}}}", fmt::join(features, " "));
}

struct Reading {
  Names columns;
  Dialect dialect;
  Names records;  ///< the cells of each, between slashes
  std::vector<int64_t> lines;
  std::vector<BadRow> badRows;
};

Reading readNamed(const Names& names, const std::string& settings = "", const Names& columns = {}) {
  FormatConfig format;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(settings, &format));
  RecordReader reader(findInputFiles(names), format);
  Reading reading{reader.columns(), reader.dialect()};
  if (!columns.empty()) reader.select(columns);
  while (const auto chunk = reader.next()) {
    const RecordBlock block = chunk->parse();
    for (int64_t record = 0; record < block.size(); ++record) {
      std::string& text = reading.records.emplace_back();
      for (size_t i = 0; i < block.columns.size(); ++i) {
        text += (i == 0 ? "" : "/") + describe(block, block.cell(record, i));
      }
    }
    reading.lines.insert(reading.lines.end(), block.lines.begin(), block.lines.end());
    reading.badRows.insert(reading.badRows.end(), block.badRows.begin(), block.badRows.end());
  }
  EXPECT_EQ(reader.progress().value_or(1), 1);
  return reading;
}

std::string repeated(const std::string& text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

class Formats : public ::testing::Test {
 protected:
  std::string write(const std::string& name, const std::string& content) {
    std::filesystem::create_directories((folder / name).parent_path());
    writeFile(folder / name, content);
    return folder / name;
  }

  Reading read(const std::string& name, const std::string& content,
               const std::string& settings = "", const Names& columns = {}) {
    return readNamed({write(name, content)}, settings, columns);
  }

  std::string errorFor(const std::string& name, const std::string& content,
                       const std::string& settings = "", const Names& columns = {}) {
    return errorOf([&] { read(name, content, settings, columns); });
  }

  ScratchFolder folder;
};

TEST_F(Formats, UntidyTablesGiveTheCleanRecords) {
  for (const char* content : {
           "first_name,age\nAnn,31\nBo,45\n",
           "\357\273\277first_name,age\r\nAnn,31\r\nBo,45",
           "first_name,age\rAnn,31\rBo,45\r",
           "first_name;age\nAnn;31\nBo;45\n",
           "first_name\tage\nAnn\t31\nBo\t45\n",
           "first_name|age\nAnn|31\nBo|45\n",
           "sep=:\nfirst_name:age\nAnn:31\nBo:45\n",
           "\"first_name\", \"age\"\n\"Ann\", \"31\"\n\"Bo\" , 45\n",
           "AGE ,First Name\n31,Ann\n45,Bo\n",
           "\nfirst_name,age\n\nAnn,31\n , \nBo,45\n,\n,\n",
           "first_name,age,\nAnn,31,\nBo,45,\n",
           "first_name,age\nAnn,31,\nBo,45,\n",
           "Customers\n\nfirst_name,age\nAnn,31\nBo,45\n",
           "Customers,\n,\nfirst_name,age\nAnn,31\nBo,45\n",
           "Customers, north, 2024\nfirst_name,age\nAnn,31\nBo,45\n",
           "# Exported: 2024-01-31\n# Source: shop\nfirst_name;age\nAnn;31\nBo;45\n",
           "Details,,Values\nfirst_name,town,age\nAnn,Rome,31\nBo,Oslo,45\n",
           "first_name,age\nAnn,31\n\357\273\277First_Name,Age\nBo,45\n",
           ",first_name,age\n0,Ann,31\n1,Bo,45\n",
           "first_name,tags,age\nAnn,a|b;c,31\nBo,d|e;f,45\n",
       }) {
    for (const char* name : {"a.csv", "unnamed"}) {
      const Reading reading = read(name, content, "", {"first_name", "age"});
      EXPECT_THAT(reading.records, ElementsAre("Ann/31", "Bo/45")) << content;
      EXPECT_TRUE(reading.badRows.empty()) << content;
    }
  }
}

TEST_F(Formats, QuotedCellsSurviveTheEdgesOfChunks) {
  const int rows = 30000;
  const Reading reading =
      read("a.csv", "note,size\r\n" + repeated("\"a,\r\n\"\"b\"\"\r\nc\",5\" disk\r\n", rows));
  EXPECT_EQ(reading.records, Names(rows, "a,\n\"b\"\nc/5\" disk"));
  EXPECT_EQ(reading.lines.back(), 3 * rows - 1);
}

TEST_F(Formats, StrayQuotesInTabbedFilesStayText) {
  EXPECT_THAT(read("a.tsv", "text\ty\n\"Go on\t1\nit is 5\"\t0\n\"So\" it is\t1\n").records,
              ElementsAre("\"Go on/1", "it is 5\"/0", "\"So\" it is/1"));
}

TEST_F(Formats, BadRowsHaveTheirPlace) {
  const Reading reading = read("a.csv", "a,b\n1,2\n3\n4,5,6\n7,\"x\n8,9\n1,2\nTotal,13\n");
  EXPECT_THAT(reading.lines, ElementsAre(2, 6, 7));
  ASSERT_EQ(reading.badRows.size(), 4);
  EXPECT_EQ(reading.badRows[0].problem, "expected 2 cells, not 1: the row ends before column 'b'");
  EXPECT_EQ(reading.badRows[1].value, "4,5,6");
  EXPECT_THAT(reading.badRows[3].problem, HasSubstr("totals"));

  BadRows counter(1);
  counter.add(reading.badRows[0]);
  EXPECT_THAT(errorOf([&] { counter.add(reading.badRows[2]); }),
              AllOf(HasSubstr("a.csv, line 5, column 'b': found '\"x'; expected a closing quote"),
                    HasSubstr("--max_bad_rows is 1")));
}

TEST_F(Formats, RowsAfterAnUnclosedQuoteComeInSmallChunks) {
  const std::string row = std::string(997, '1') + ",2\n";
  for (const int count : {2'000, 18'000}) {  // the file ends within the quote's reach, or beyond it
    const std::string file =
        write("a.csv", "a,b\n1,2\n3,\"x\n" + repeated(row, count) + "Total,5\n");
    RecordReader reader(findInputFiles(Names{file}), {});
    int64_t records = 0;
    std::vector<int64_t> badLines;
    while (const auto chunk = reader.next()) {
      const RecordBlock block = chunk->parse();
      EXPECT_LT(block.size(), 500);
      records += block.size();
      for (const BadRow& bad : block.badRows) badLines.push_back(bad.line);
    }
    EXPECT_EQ(records, count + 1);
    EXPECT_THAT(badLines, ElementsAre(3, count + 4));
  }
}

TEST_F(Formats, ColumnsGetNames) {
  EXPECT_THAT(read("a.csv", "1,x\n2,y\n").columns, ElementsAre("1", "2"));
  EXPECT_THAT(read("a.csv", "p,x\nq,y\n", "header: false").records, ElementsAre("p/x", "q/y"));
  EXPECT_THAT(read("a.csv", "p,x\n", "column: ['a', 'b']", {"b"}).records, ElementsAre("x"));
  EXPECT_THAT(read("a.csv", "y,2023\n1,5\n").columns, ElementsAre("y", "2023"));
  EXPECT_THAT(read("a.csv", "u,v\na,b\n1,2\n", "skip_lines: 1").lines, ElementsAre(3));
  EXPECT_THAT(read("a.csv", "a,,a\n1,2,3\n").columns, ElementsAre("a.1", "unnamed_2", "a.2"));
  EXPECT_THAT(errorFor("a.csv", "a,a\n1,2\n", "", {"a"}), HasSubstr("has 'a' 2 times"));
  EXPECT_THAT(errorFor("a.csv", "age,b\n1,2\n", "", {"town"}),
              HasSubstr("a.csv has no column 'town'; its columns are 'age', 'b'"));
  EXPECT_EQ(findColumn(Names{"Größe", "ÂGE"}, "âge"), 1);
  EXPECT_EQ(findColumn(Names{"Age", "AGE"}, "age"), std::nullopt);
}

TEST_F(Formats, FilesComeFromPatternsFoldersAndPipes) {
  write("parts/2.csv", "B;A\n4;3\n");
  write("parts/1.csv", "a,b\n1,2\n");
  write("parts/3.csv", "");
  write("parts/_SUCCESS", "done");
  for (const char* name : {"parts/*.csv", "parts"}) {
    EXPECT_THAT(readNamed({folder / name}).records, ElementsAre("1/2", "3/4"));
  }
  EXPECT_THAT(errorOf([&] { readNamed({folder / "*.tsv"}); }), HasSubstr("no file matches"));

  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  const std::jthread writer([&] {
    File::create(folder / "pipe").write(std::as_bytes(std::span(std::string_view("a,b\n1,2\n"))));
  });
  EXPECT_THAT(readNamed({folder / "pipe"}).records, ElementsAre("1/2"));
}

TEST_F(Formats, TextIsUtf8UnlessNamed) {
  const std::string latin = "a,b\n1,x\n2,caf\xE9\n";
  EXPECT_THAT(errorFor("a.csv", latin), AllOf(HasSubstr("line 3"), HasSubstr("`encoding`")));
  EXPECT_THAT(read("a.csv", latin, "encoding: 'latin-1'").records, ElementsAre("1/x", "2/café"));
  EXPECT_THAT(errorFor("a.csv", latin, "encoding: 'ascii'"), HasSubstr("line 3"));
  EXPECT_THAT(errorFor("a.csv", latin, "encoding: 'runes'"), HasSubstr("unknown encoding"));
  const std::string wide = "\xFF\xFEx\0\r\0\n\0"s + repeated("\x3D\xD8\x00\xDE\n\0"s, 100000);
  EXPECT_EQ(read("a.csv", wide, "encoding: 'utf-16'").records, Names(100000, "😀"));
  EXPECT_THAT(errorFor("a.csv", wide), HasSubstr("utf-16"));
}

TEST_F(Formats, OtherFilesAndHugeOnesAreRefused) {
  EXPECT_THAT(errorFor("a.xlsx", "PK\3\4..."), HasSubstr("spreadsheet"));
  EXPECT_THAT(errorFor("a.csv", "PAR1\x15\x04"), HasSubstr("Parquet"));
  EXPECT_THAT(errorFor("a.csv", "\n \n"), HasSubstr("empty"));
  EXPECT_THAT(errorFor("a.json", "[{\"a\": 1}]"), HasSubstr("one JSON document"));
  EXPECT_THAT(errorFor("a.csv", "a\n" + std::string(33 << 20, 'x')),
              HasSubstr("line 2 is longer than the limit"));
  EXPECT_THAT(errorFor("a.csv", "a" + std::string(1 << 20, ',')), HasSubstr("limit of 1048576"));
  EXPECT_THAT(errorFor("a.csv", "a\n", "type: 'cvs'"), HasSubstr("unknown format"));
}

TEST_F(Formats, CellsTellTheirSpelling) {
  EXPECT_EQ(read("a.csv", "a;b\n1,5;2,5\n1.234;3,5\n").dialect.decimal, ',');
  EXPECT_EQ(read("a.csv", "a;b\n1.5;2\n").dialect.decimal, '.');
  EXPECT_EQ(read("a.csv", "a;b\n1.234;2\n").dialect.decimal, 0);
  EXPECT_EQ(read("a.csv", "a,b\n1.234,\"1,2\"\n").dialect.decimal, 0);
  EXPECT_EQ(read("a.csv", "a,b\n01/02/2024,1\n13/02/2024,1\n").dialect.dateOrder, 'd');
}

TEST(CellValues, Numbers) {
  const Dialect point;
  const Dialect comma{.decimal = ','};
  const Dialect unknown{.delimiter = ';', .decimal = 0};
  for (const char* text : {"-1234.5", " -1,234.50 ", "-1.2345E3", "−1 234.5", "-1'234.5"}) {
    EXPECT_EQ(toNumber(text, point), -1234.5) << text;
    EXPECT_EQ(toNumber(text, unknown), -1234.5) << text;
  }
  EXPECT_EQ(toNumber("0.1234567890123", point), 0.1234567890123);
  EXPECT_EQ(toNumber("1,23,456", point), 123456);
  EXPECT_EQ(toNumber("1.234", comma), 1234);
  EXPECT_EQ(toNumber("+1.234,5", unknown), 1234.5);
  EXPECT_EQ(toNumber("TRUE", point), 1);
  EXPECT_EQ(toNumber("NaN", point), std::nullopt);
  for (const char* text : {"1,234", "1.234"}) {
    EXPECT_THAT(errorOf([&] { toNumber(text, unknown); }), HasSubstr("only one way"));
  }
  EXPECT_THAT(errorOf([&] { toNumber("1.5", comma); }), HasSubstr("decimal comma"));
  for (const char* text : {"inf", "1e999", "12 kg", "1,5", "-", "--1", "1.2.3", "0x10", "1 2"}) {
    EXPECT_THAT(errorOf([&] { toNumber(text, point); }), HasSubstr("expected a")) << text;
  }
}

TEST(CellValues, Times) {
  const double day = 1706745600;
  for (const char* text :
       {"2024-02-01", "2024/2/1", "01.02.2024", "1 Feb 2024", "2024-02", "February 1, 2024",
        "2024-02-01T05:30:00.000+05:30", "2024-01-31 7:00 PM -0500", "2024-02-01 00:00Z"}) {
    EXPECT_EQ(toTime(text, {}), day) << text;
  }
  EXPECT_EQ(toTime("02/01/2024", {.dateOrder = 'm'}), day);
  EXPECT_THAT(errorOf([] { toTime("02/01/2024", {}); }), HasSubstr("day or the month"));
  for (const char* text : {"2023-02-29", "1/2/24", "2024-02-01 25:00", "soon"}) {
    EXPECT_THAT(errorOf([&] { toTime(text, {}); }), HasSubstr("expected a number, or a date"));
  }
}

TEST_F(Formats, JsonLines) {
  const std::string content =
      R"({"id": 12345678901234567890, "u": {"a": "é\n", "n": 2}, "l": [1, ["x"]] , "f": {"p": 0.5}}

{"f": {"q": 2, "r": null}, "id": null, "l": [], "u": {"n": NaN}}
{"id": 1, "l": [{}]}
{"id": 1} 2
{"id": tru}
{"id": 1,
)";
  const Reading reading = read("unnamed", content);
  EXPECT_THAT(reading.columns, ElementsAre("id", "u.a", "u.n", "l", "f"));
  EXPECT_THAT(reading.records,
              ElementsAre("12345678901234567890/é\n/2/[1 x]/{p=0.5}", "//NaN/[]/{q=2}"));
  ASSERT_EQ(reading.badRows.size(), 4);
  EXPECT_EQ(reading.badRows[0].line, 4);
  EXPECT_EQ(reading.badRows[0].column, "l");
  EXPECT_THAT(read("a.jsonl", R"({"f": {"p": 3}})", "column: 'z'", {"F", "f.p", "z"}).records,
              ElementsAre("{p=3}/3/"));
  const std::string deep = repeated("{\"a\":", 2000) + "1" + repeated("}", 2000);
  EXPECT_THAT(read("a.jsonl", "{\"b\": 1}\n" + deep).badRows.at(0).problem, HasSubstr("nested"));
}

TEST_F(Formats, Libsvm) {
  const Reading reading =
      read("a.txt", "# c\n+1 3:1 10:-2.5e1 \n2 qid:7\t1:.5 # d\n4:1\n0\n1 x:1\n");
  EXPECT_THAT(reading.records, ElementsAre("+1//{3=1 10=-25}", "2/7/{1=0.5}", "//{4=1}", "0//{}"));
  EXPECT_EQ(reading.badRows.at(0).value, "x:1");
}

TEST_F(Formats, VowpalWabbit) {
  const Reading reading =
      read("a.txt",
           "1 |u a b:2 |v:2 c:3|w d:e\n-1 0.5 'x | a\n1 t|u  a\n|u a\n1 |u a:1x\nno bar\n0 |\n");
  EXPECT_THAT(reading.records, ElementsAre("1/1//{u^a=1 u^b=2 v^c=6 w^d:e=1}", "-1/0.5/x/{a=1}",
                                           "1/1/t/{u^a=1}", "/1//{u^a=1}", "0/1//{}"));
  EXPECT_EQ(reading.badRows.size(), 2);
}

TEST_F(Formats, Conll) {
  const std::string sentence = "# # B-NP\nrose VBD B-VP\n \n";
  const Reading reading =
      read("a.txt", "-DOCSTART- X O\n\n# id = 1\n" + repeated(sentence, 30000) + "a B\nb B O\n");
  EXPECT_THAT(reading.columns, ElementsAre("word", "pos", "tag"));
  EXPECT_EQ(reading.records, Names(30000, "[# rose]/[# VBD]/[B-NP B-VP]"));
  EXPECT_EQ(reading.badRows.at(0).line, 90004);
  EXPECT_THAT(read("a.conll", "New York\tNNP\n", "", {"word", "pos"}).records,
              ElementsAre("[New York]/[NNP]"));
  for (const char* few : {"He\tPRP\nran\tVBD\n", "He\nran\n\nGo\n"}) {
    EXPECT_THAT(read("a.txt", few, "", {"word"}).records.at(0), "[He ran]");
  }
  const std::string rest = repeated("\t_", 8) + "\n";
  EXPECT_THAT(
      read("a.conllu", "1-2\tdel" + rest + "1\tde" + rest + "2\tel" + rest, "", {"word"}).records,
      ElementsAre("[de el]"));
}

TEST_F(Formats, LabelledText) {
  EXPECT_THAT(read("a.txt", "1 good , fine\n\n0 bad , dull\n").records,
              ElementsAre("1/good , fine", "0/bad , dull"));
  EXPECT_THAT(read("a.txt", "ham\tsee you soon\nvery bad\twin now\n\tno label").records,
              ElementsAre("ham/see you soon", "very bad/win now", "/no label"));
  EXPECT_THAT(read("a.txt", "__label__a __label__b x y\nz __label__c\nno label\n").records,
              ElementsAre("[a b]/x y", "c/z", "/no label"));
  EXPECT_THAT(read("a.txt", "all of it\n", "column: 'text'").records, ElementsAre("all of it"));
}

TEST_F(Formats, Pictures) {
  const std::string red = write("pets/dog/1.PPM", "P6 2 2 255\n" + repeated("\xFF\0\x10"s, 4));
  const std::string broken = write("pets/cat/young/2.png", "no picture");
  write("pets/cat/.3.png", "");
  EXPECT_THAT(readNamed({folder / "pets"}).records, ElementsAre(broken + "/cat", red + "/dog"));
  EXPECT_THAT(readNamed({folder / "pets/dog/"}, "", {"label"}).records, ElementsAre("dog"));
  EXPECT_THAT(readNamed({folder / "pets/*/*.PPM"}).records, ElementsAre(red + "/dog"));

  EXPECT_EQ(readImageShape(red), (PictureShape{3, 2, 2}));
  std::vector<float> pixels(6);
  readImage(red, {3, 1, 2}, pixels);
  EXPECT_THAT(pixels, ElementsAre(255, 255, 0, 0, 16, 16));
  EXPECT_THAT(errorOf([&] { readImageShape(broken); }), HasSubstr("expected a JPEG"));
  EXPECT_THAT(errorOf([&] { readImageShape(write("big.pgm", "P5 20000 20000 255\n")); }),
              HasSubstr("not 20000 x 20000"));
}

TEST_F(Formats, Arrays) {
  const std::string dict = "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 2), }";
  const std::string x =
      write("x.npy", "\x93NUMPY\1\0"s + char(dict.size()) + '\0' + dict + "\1\2\3\4");
  const std::string y = write("y-ubyte", "\0\0\x08\1\0\0\0\2\7\x09"s);
  EXPECT_THAT(readNamed({"x=" + x, "y=" + y}).records, ElementsAre("<1 3>/7", "<2 4>/9"));
  EXPECT_THAT(readNamed({y, y}, "", {"values"}).records, ElementsAre("7", "9", "7", "9"));
  EXPECT_THAT(errorOf([&] {
                readNamed({"x=" + x, "y=" + y, "y=" + y});
              }),
              HasSubstr("'x' has 2 samples, and 'y' has 4"));
}

}  // namespace
}  // namespace paddle::test
